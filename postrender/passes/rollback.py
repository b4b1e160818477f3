"""What stands in the way of a rollback, which skips post-renderers and so can neither rename nor hold."""

from postrender.baseline import Baseline
from postrender.config import Config
from postrender.findings import Finding
from postrender.manifest.previous import Previous
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.passes.immutables import Replacement, shown_changes
from postrender.passes.redact import Redactor
from postrender.passes.strategies import Policy
from postrender.passes.verdicts import assess, no_server
from postrender.pipeline import Result


def plan_rollback(target: Stream, config: Config, options: Options, baseline: Baseline) -> Result:
    previous = Previous(baseline.streams, target, baseline.namespace)
    redactor = Redactor([target, *baseline.streams])
    result = Result(target, baseline, [])
    for resource in target.everything():
        policy = Policy(resource, config, options.strategies)
        versions = [old for old in previous.versions(resource) if old.name == resource.name]
        if policy.asked == "ignore":
            continue
        outcome = assess(versions, resource, policy.rules, baseline.judge or no_server)
        if outcome.note:
            result.findings.append(Finding("note", resource, outcome.note))
        if outcome.changes:
            refusal = policy.refusal("recreate")
            message = f"an immutable field differs in {target.origin}" + (f", and {refusal}" if refusal else "")
            block = Finding("block", resource, message, shown_changes(redactor, resource, outcome.changes))
            result.findings.append(block)
            if not refusal:
                result.replacements.append(Replacement(policy, outcome, block))
    return result
