"""Reading a release's revisions, through Helm, so that every storage driver works."""

import json
import re
from functools import cached_property
from typing import NamedTuple

from postrender.baseline import Baseline
from postrender.cluster.connection import Connection
from postrender.cluster.dryrun import DryRun
from postrender.cluster.process import Call
from postrender.errors import Error
from postrender.manifest.stream import Stream

# One call gives all that an ordinary upgrade needs. YAML cannot hold a NUL, so one parts hooks from manifest.
_TEMPLATE = (
    "{{.Release.Version}} {{.Release.Info.Status}} {{.Release.Namespace}}\n"
    '{{range .Release.Hooks}}---\n{{.Manifest}}\n{{end}}{{"\\x00"}}{{.Release.Manifest}}'
)
_PASSED_ON = ("--config", "--profile", "--strategy", "--skip", "--always-rename")


class Stored(NamedTuple):
    number: int
    status: str
    manifest: Stream
    hooks: Stream


class Release:
    """Starts reading at once."""

    def __init__(self, name: str, connection: Connection) -> None:
        self.name, self.connection = name, connection
        self._latest = self._start()

    @cached_property
    def latest(self) -> Stored | None:
        """None before the first install."""
        stored = self._finish(self._latest)
        return stored if stored and stored.status != "uninstalled" else None

    def installed(self) -> Stored:
        if not self.latest:
            raise Error(f"release {self.where} is not found")
        return self.latest

    def revision(self, number: int) -> Stored:
        stored = self.latest if number == self.installed().number else self._finish(self._start(f"--revision={number}"))
        if not stored:
            raise Error(f"release {self.where} has no revision {number}")
        return stored

    @property
    def where(self) -> str:
        return f"{self.name} in namespace {self.connection.namespace}" if self.connection.namespace else self.name

    def baseline(self) -> Baseline:
        """The last deployed revision and those after it: `helm get manifest` would give a failed one."""
        connection = self.connection
        if not self.latest:
            return Baseline(connection.namespace, f"release {self.where} is not installed yet")
        deployed, later = (self.latest, []) if self.latest.status == "deployed" else self._history()
        name = f"revision {deployed.number}" if deployed else "the failed revisions"
        render = connection.suggestion("helm", "template", self.name, "CHART", "--is-upgrade", "--dry-run=server")
        options = connection.options.words(*_PASSED_ON)
        recreate = connection.suggestion("postrender", "recreate", f"--release={self.name}", *options)
        manifest = deployed.manifest if deployed else Stream("")
        baseline = Baseline(connection.namespace, f"{name} of release {self.where}", manifest)
        baseline.later, baseline.hooks = [stored.manifest for stored in later], self.latest.hooks
        baseline.judge, baseline.kubectl = DryRun(connection).judge, connection.kubectl_words()
        baseline.recreate_command = f"{render} | {recreate}  # with your chart and values; or: make recreate"
        has_late_hooks = any("post-upgrade" in hook.text for hook in self.latest.hooks.documents)
        baseline.late_failure_deletes = bool(
            connection.caller and connection.caller.deletes_after_failure(has_late_hooks)
        )
        return baseline

    def _history(self) -> tuple[Stored | None, list[Stored]]:
        reply = self.connection.helm("history", "--output=json", "--", self.name).reply()
        history = json.loads(reply.or_fail(f"read the history of release {self.where}"))
        deployed = [entry["revision"] for entry in history if entry["status"] == "deployed"]
        # A failed rollback marks the revision before it as superseded, be that the one in force or another failure.
        once_deployed = [
            entry["revision"]
            for entry in history
            if entry["status"] == "superseded" and not re.match(r'\w+ ".*?" failed', entry["description"])
        ]
        base = max(deployed or once_deployed, default=0)
        later = [self.revision(entry["revision"]) for entry in reversed(history) if entry["revision"] > base]
        return self.revision(base) if base else None, later

    def _start(self, *flags: str) -> Call:
        return self.connection.helm("get", "all", f"--template={_TEMPLATE}", *flags, "--", self.name)

    def _finish(self, call: Call) -> Stored | None:
        reply = call.reply()
        if reply.says(r"^Error: (.*: )?release: not found$"):
            return None
        heading, _, texts = reply.or_fail(f"read release {self.where}").partition("\n")
        number, status, namespace = heading.split()
        self.connection.use_namespace(namespace)
        hooks, _, manifest = texts.partition("\0")
        return Stored(int(number), status, Stream(manifest, f"revision {number}"), Stream(hooks, f"revision {number}"))
