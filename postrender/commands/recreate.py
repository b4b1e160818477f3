"""`postrender recreate`: finds what must be replaced, checks all of it, asks, and only then replaces."""

import json
from collections.abc import Iterator

from postrender.cluster.connection import Connection, address_of
from postrender.cluster.dryrun import DryRun
from postrender.cluster.journal import Journal, Swap
from postrender.cluster.release import Release
from postrender.cluster.swap import Swapper
from postrender.commands.render import read_input, require_objects, write_report
from postrender.config import Config, built_in
from postrender.errors import Error
from postrender.findings import Finding
from postrender.manifest.pods import pod_of
from postrender.manifest.pointer import get, get_text
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.output.report import change_lines, notices
from postrender.output.streams import tell, write_out
from postrender.passes.fields import suspects
from postrender.passes.immutables import Replacement
from postrender.passes.rollback import plan_rollback
from postrender.passes.successor import claim_templates, creatable, selector_labels, successor, takes_new_form
from postrender.passes.verdicts import LEFT_TO_HELM, Verdict
from postrender.pipeline import Result, process


def recreate(options: Options) -> int:
    config = Config.load(options.config, options.all("--profile"))
    release = Release(str(options.get("--release")), Connection(options, None))
    stream = None if options.has("--revision") else Stream(read_input())
    if stream:
        require_objects(stream)
    session = _Session(options, config, release)
    if not session.finish_interrupted():
        return 1
    if stream:
        result = process(stream, config, options, release.baseline)
    else:
        target = release.revision(int(str(options.get("--revision")))).manifest
        result = plan_rollback(Stream("".join(target.render()), target.origin), config, options, release.baseline())
    write_report(result, options)
    return session.replace(result)


class _Session:
    def __init__(self, options: Options, config: Config, release: Release) -> None:
        self.options, self.config, self.release = options, config, release
        self.revision = release.installed().number
        self.connection = release.connection
        reply = self.connection.kubectl("config", "view", "--minify", "--output=json")
        view = json.loads(reply.out) if reply.ok else {}
        overrides = [word.partition("=")[2] for word in self.connection.kubectl_words() if word.startswith("--server=")]
        server = overrides[0] if overrides else get_text(view, "/clusters/0/cluster/server") or "in-cluster"
        self.where = f"release {release.where}, on {server} (context {get_text(view, '/contexts/0/name') or 'none'})"
        self.journal = Journal(server, self.connection.namespace, release.name)

    def finish_interrupted(self) -> bool:
        for swap in self.journal.unfinished():
            swapper = Swapper(self.connection, self.journal, swap)
            if swapper.never_began() or self._is_overtaken(swap, swapper):
                self.journal.close(swap)
                continue
            self._say(f"An earlier run stopped while recreating {swap.label} of {self.where}.")
            if not self._confirmed("Finish it?"):
                return False
            swapper.carry_out()
            self._say(f"{swap.label}: recreated")
        return True

    def _is_overtaken(self, swap: Swap, swapper: Swapper) -> bool:
        """Whether Helm has run since, and has made the object itself or no longer wants it."""
        if swap.revision == self.revision:
            return False
        new = Resource(swap.new)
        wanted = any(each.name == new.name for each in self.release.installed().manifest.select({new.kind}))
        return not wanted or get(swapper.live(), "/metadata/uid") not in (None, swap.uid)

    def replace(self, result: Result) -> int:
        mended = [replacement.block for replacement in result.replacements]
        obstacles = [finding for finding in result.findings if finding.type == "block" and finding not in mended]
        invalid = [finding.resource for finding in result.findings if finding.message == LEFT_TO_HELM]
        obstacles += [Finding("block", resource, Verdict.INVALID.value) for resource in invalid]
        swaps = [self._prepare(replacement) for replacement in result.replacements]
        for replacement, swap in zip(result.replacements, swaps, strict=True):
            obstacles += [Finding("block", replacement.policy.resource, why) for why in self._obstacles(swap)]
        if obstacles:
            tell(notices(Result(result.stream, result.baseline, obstacles), quiet=True))
            return 1
        if not swaps:
            self._say(f"Nothing to recreate in {self.where}.")
            return 0
        self._say(f"To be deleted and created again, in {self.where}:")
        for replacement, swap in zip(result.replacements, swaps, strict=True):
            lines = [*change_lines(replacement.block), *_caveats(replacement, swap)]
            self._say("\n    ".join([f"  {swap.label}", *lines]))
        if not self._confirmed("Recreate?"):
            return 1
        for replacement in result.replacements:
            swap = self._prepare(replacement)  # afresh: the object may have been scaled while we waited for an answer
            self._say(f"{swap.label}: saved as {self.journal.save_old(swap)}")
            Swapper(self.connection, self.journal, swap).carry_out()
            self._say(f"{swap.label}: recreated")
        self._say(f"Now run the {'rollback' if self.options.has('--revision') else 'upgrade'}.")
        return 0

    def _prepare(self, replacement: Replacement) -> Swap:
        new, rules, outcome = replacement.policy.resource, replacement.policy.rules, replacement.outcome
        if outcome.verdict is not Verdict.REFUSED:
            raise Error(f"{new.label}: nothing is deleted on the table's word alone, and {outcome.verdict.value}")
        found = self.connection.get(address_of(new), "--show-managed-fields", namespace=new.namespace)
        if not found:
            raise Error(f"{new.label} has just been deleted by someone else; run the command again")
        live, pod, whole = found[0], pod_of(new, self.config.workloads), takes_new_form(rules)
        owner = {
            "meta.helm.sh/release-name": self.release.name,
            "meta.helm.sh/release-namespace": self.connection.namespace,
        }
        # Beside the fields that stand in the way, a default that is now spelled out does no harm to take.
        changes = [change for change in suspects(outcome.old, new, rules) if change.field] or outcome.changes
        replacing = successor(live, new, changes, rules, owner).data
        is_built_in = any(new.is_of(rule) for rule in built_in("immutable")["immutable"])
        return Swap(
            old=creatable(live, rules).data,
            new=replacing,
            uid=get_text(live, "/metadata/uid"),
            owners=get(live, "/metadata/managedFields") or [],
            keeps_owners=not whole,
            orphans=not whole and (pod is not None or not is_built_in),
            owned_kinds=pod.rule.get("owns", []) if pod else [],
            labels=selector_labels(live, replacing) if pod and not whole else {},
            revision=self.revision,
        )

    def _obstacles(self, swap: Swap) -> Iterator[str]:
        new = Resource(swap.new)
        if lost := claim_templates(swap.old) - claim_templates(swap.new):
            yield (
                f"the claim template {', '.join(sorted(lost))} is renamed or removed, so its claims would be left "
                "behind; move the data and delete the object yourself"
            )
        if objection := DryRun(self.connection).objection_to(new):
            yield f"the server would not create the new object: {objection.cause}"
        needs = [("delete", address_of(new))]
        needs += [(verb, kind) for kind in swap.owned_kinds for verb in ("list", "patch") if swap.labels]
        for verb, what in needs:
            if not self.connection.kubectl("auth", "can-i", verb, what.lower(), namespace=new.namespace).ok:
                yield f"you may not {verb} {what.partition('.')[0]} objects"

    def _confirmed(self, question: str) -> bool:
        if self.options.has("--yes"):
            return True
        try:
            with open("/dev/tty", "r+b", buffering=0) as terminal:  # stdin holds the manifests
                terminal.write(f"{question} [y/N] ".encode())
                agreed = terminal.readline().strip().lower() in (b"y", b"yes")
        except OSError:
            raise Error("there is no terminal to ask at, so nothing was changed; pass --yes") from None
        if not agreed:
            self._say("Nothing was changed.")
        return agreed

    def _say(self, line: str) -> None:
        if not (self.options.has("--quiet") and self.options.has("--yes")):
            write_out([line + "\n"])


def _caveats(replacement: Replacement, swap: Swap) -> Iterator[str]:
    if cost := replacement.policy.cost("recreate"):
        yield cost
    if swap.owned_kinds and swap.orphans:
        yield "its pods keep running, and stay as they are until they roll"
    if any(change.field == "/spec/volumeClaimTemplates" for change in replacement.outcome.changes):
        yield "its existing claims keep their size and class; resize them yourself"
    if added := claim_templates(swap.new) - claim_templates(swap.old):
        yield f"its pods lack the claim {', '.join(sorted(added))}, and may not roll until you delete them one by one"
