"""split → patches → host paths → checksums → immutables. Splicing and its check follow in `Stream.render`."""

from collections.abc import Callable

from postrender.baseline import Baseline
from postrender.config import Config
from postrender.findings import Finding
from postrender.hints import TYPE_CHECKING
from postrender.manifest.pods import config_sources
from postrender.manifest.resource import STRATEGY
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.passes.checksums import add_checksums
from postrender.passes.moves import Moves

if TYPE_CHECKING:
    from postrender.passes.immutables import Immutables, Replacement


class Result:
    def __init__(self, stream: Stream, baseline: Baseline, findings: list[Finding]) -> None:
        self.stream, self.baseline, self.findings = stream, baseline, findings
        self.replacements: list[Replacement] = []

    @property
    def blocked(self) -> bool:
        return any(finding.type == "block" for finding in self.findings)


def process(stream: Stream, config: Config, options: Options, await_baseline: Callable[[], Baseline]) -> Result:
    """Passes that a run does not need are never imported."""
    # Helm is reading the release meanwhile, so all the parsing that is sure to be needed comes first.
    kinds = {"ConfigMap", "Secret", "PersistentVolume", *(rule["kind"] for rule in config.workloads)}
    stream.select(kinds)
    stream.check()
    baseline = await_baseline()
    findings: list[Finding] = []
    if patches := config.own("patches"):
        from postrender.passes.patches import apply_patches

        findings += apply_patches(stream, patches, baseline.namespace)
    moves = Moves(config)
    names_paths = any(d.may_hold(kinds) and d.may_mention(["hostPath", *moves.words]) for d in stream.documents)
    if names_paths and "hostpaths" not in options.all("--skip"):
        from postrender.passes.hostpaths import rewrite_host_paths

        findings += rewrite_host_paths(stream, config, moves, baseline.namespace)
    immutables = _immutables(stream, config, options, baseline)
    if immutables:  # a held ConfigMap keeps its old data, and the digest must be of that
        immutables.settle(config_sources(stream))
    if "checksums" not in options.all("--skip"):
        findings += add_checksums(stream, config, baseline.namespace, options.hmac_key)
    if not immutables:
        return Result(stream, baseline, findings)
    from postrender.passes.aftermath import review
    from postrender.passes.rollouts import explain_rollouts

    immutables.settle_the_rest()
    if previous := immutables.situation.previous:
        findings = explain_rollouts(stream, config, previous.deployed, baseline.namespace, findings)
    result = Result(stream, baseline, findings + immutables.findings + review(immutables, baseline))
    result.replacements = immutables.replacements
    return result


def _immutables(stream: Stream, config: Config, options: Options, baseline: Baseline) -> "Immutables | None":
    """None if there is nothing to compare with, and no strategy can have been asked for."""
    asks = options.has("--always-rename") or options.strategies or config.own("immutable") or config.own("patches")
    if not (baseline.deployed or asks or any(STRATEGY in document.text for document in stream.documents)):
        return None
    from postrender.manifest.previous import Previous
    from postrender.passes.immutables import Immutables, Situation
    from postrender.passes.verdicts import no_server

    situation = Situation(
        stream=stream,
        config=config,
        previous=Previous(baseline.streams, stream, baseline.namespace) if baseline.deployed else None,
        namespace=baseline.namespace,
        judge=baseline.judge or no_server,
        strategies=options.strategies,
        always_rename=options.has("--always-rename"),
        hmac_key=options.hmac_key,
        recreate_command=baseline.recreate_command,
    )
    return Immutables(situation)
