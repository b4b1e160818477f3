"""`postrender recreate`: finds what must be replaced, checks all of it, asks, and only then replaces."""

import json

from postrender.cluster.connection import Connection
from postrender.cluster.journal import Journal, Swap
from postrender.cluster.preflight import caveats_of, obstacles_to, prepare
from postrender.cluster.release import Release
from postrender.cluster.swap import Swapper
from postrender.commands.render import read_input, require_objects, write_report
from postrender.config import Config
from postrender.errors import Error
from postrender.findings import Finding
from postrender.manifest.pointer import get, get_text
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.output.report import change_lines, notices
from postrender.output.streams import tell, write_out
from postrender.passes.rollback import plan_rollback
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
    baseline = release.baseline()
    # What an earlier run made is in no revision until an upgrade follows, and the user may want it undone.
    baseline.later.append(session.journal.remembered())
    if stream:
        result = process(stream, config, options, lambda: baseline)
    else:
        target = release.revision(int(str(options.get("--revision")))).manifest
        result = plan_rollback(target, config, options, baseline)
    write_report(result, options)
    return session.replace(result)


class _Session:
    def __init__(self, options: Options, config: Config, release: Release) -> None:
        self.options, self.config, self.release = options, config, release
        self.revision = release.installed().number
        self.connection = release.connection
        reply = self.connection.kubectl("config", "view", "--minify", "--output=json")
        view = json.loads(reply.out) if reply.ok else {}
        server = self.connection.server or get_text(view, "/clusters/0/cluster/server") or "in-cluster"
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
        swaps = [prepare(replacement, self.release, self.config) for replacement in result.replacements]
        for replacement, swap in zip(result.replacements, swaps, strict=True):
            obstacles += [
                Finding("block", replacement.policy.resource, why) for why in obstacles_to(swap, self.connection)
            ]
        if obstacles:
            tell(notices(Result(result.stream, result.baseline, obstacles), quiet=True))
            return 1
        if not swaps:
            self._say(f"Nothing to recreate in {self.where}.")
            return 0
        self._say(f"To be deleted and created again, in {self.where}:")
        for replacement, swap in zip(result.replacements, swaps, strict=True):
            lines = [*change_lines(replacement.block), *caveats_of(replacement, swap)]
            self._say("\n    ".join([f"  {swap.label}", *lines]))
        if not self._confirmed("Recreate?"):
            return 1
        for replacement in result.replacements:
            swap = prepare(replacement, self.release, self.config)  # afresh: it may have been scaled while we asked
            self.journal.remember(replacement.policy.resource)
            self._say(f"{swap.label}: saved as {self.journal.save_old(swap)}")
            Swapper(self.connection, self.journal, swap).carry_out()
            self._say(f"{swap.label}: recreated")
        self._say(f"Now run the {'rollback' if self.options.has('--revision') else 'upgrade'}.")
        return 0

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
