"""Reads a release's revisions through Helm, so that every storage driver works."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from postrender.errors import Error
from postrender.helm.program import Helm, HelmFailed, UnexpectedOutput
from postrender.helm.revisions import ROLLOUT_LABEL, Baseline, Revision, Status
from postrender.manifest.stream import Stream

_ROLLOUT = "rollout="
# One call gives all that an ordinary upgrade needs. YAML cannot hold a NUL, so NULs separate the parts from each other
# and from whatever else is printed. Only Helm 4 has an ApplyMethod, and its release has another Go type.
_TEMPLATE = '{{"\\x00"}}'.join([
    "",
    "{{.Release.Version}} {{.Release.Info.Status}} {{.Release.Namespace}} "
    "{{.Release.Info.LastDeployed.UnixNano}} {{.Release.Info.FirstDeployed.UnixNano}} "
    '{{if eq (printf "%T" .Release) "*release.Release"}}3{{else}}4 {{.Release.ApplyMethod}}{{end}} '
    f'{_ROLLOUT}{{{{index .Release.Labels "{ROLLOUT_LABEL}"}}}}'
    "\n{{.Release.Info.Description}}",
    "{{range .Release.Hooks}}---\n{{.Manifest}}\n{{end}}",
    "{{.Release.Manifest}}",
    "",
])  # fmt: skip
_EVERY_STATUS = ("--deployed", "--failed", "--pending", "--superseded", "--uninstalling")
# A failed rollback marks the revision before it as superseded. Only the description then shows that this revision
# had failed, or was still pending.
_FAILED = re.compile(r'\w+ ".*?" failed|Preparing upgrade$|Initial install underway$')
_FAILED_ROLLBACK = re.compile(r'(Rollback|Release) ".*?" failed')  # a failed upgrade says "Upgrade"


class Release:
    """A Helm release. Creating it starts to read the latest revision in the background."""

    def __init__(self, name: str, namespace: str, helm: Helm, is_for_rollback: bool = False) -> None:
        self.name = name
        self._is_for_rollback = is_for_rollback
        self._asked_namespace = namespace
        self._helm = helm
        self._doing = f"read release {name}"
        self._older: dict[int, Revision] = {}
        self._wait_for_latest = self._start_reading()

    @cached_property
    def latest(self) -> Revision | None:
        """None if the release is not installed. But a rollback can start from `helm uninstall --keep-history`."""
        try:
            revision = self._wait_for_latest()
        except HelmFailed:
            if self._entries("list", f"--filter=^{re.escape(self.name)}$", *_EVERY_STATUS):
                raise
            return None
        return None if revision.status is Status.UNINSTALLED and not self._is_for_rollback else revision

    @cached_property
    def namespace(self) -> str:
        return self._asked_namespace or (self.latest.namespace if self.latest else self._helm.default_namespace())

    @property
    def where(self) -> str:
        return f"{self.name} in namespace {self.namespace}"

    def installed(self) -> Revision:
        if not self.latest:
            raise Error(f"release {self.where} is not found")
        return self.latest

    def revision(self, number: int) -> Revision:
        if number == self.installed().number:
            return self.installed()
        if number not in self._history:
            raise Error(f"release {self.where} has no revision {number}")
        if number not in self._older:
            self._older[number] = self._start_reading(f"--revision={number}")()._replace(status=self._history[number])
        return self._older[number]

    def numbers_from(self, first: int) -> list[int]:
        """Returns the numbers of this revision and of the later ones."""
        return [first] if first == self.installed().number else [number for number in self._history if number >= first]

    def has_revision(self, number: int) -> bool:
        return number in self._history

    def newest_first(self) -> Iterator[Revision]:
        """Yields the revisions that Helm still has. Each but the latest costs a run of Helm."""
        latest = self.installed()
        yield latest
        yield from map(self.revision, sorted((n for n in self._history if n < latest.number), reverse=True))

    def last_good(self, below: int | None = None, learned: Mapping[int, bool] = {}) -> Revision | None:
        """Returns the newest revision that ran, and that no rollback has undone.

        `below` limits its number. `learned` says of some revisions whether they ran, and counts before their labels.
        """
        highest = self.installed().number
        for revision in self.newest_first():
            if revision.number > highest:
                continue
            if learned.get(revision.number, revision.is_good) and (below is None or revision.number < below):
                return revision
            highest = self._target_of_rollback(revision) or highest
        return None

    def _target_of_rollback(self, revision: Revision) -> int | None:
        """Helm replaces the description of a rollback that fails. Its target is then found by the manifest."""
        if revision.rolled_back_to or not _FAILED_ROLLBACK.match(revision.description):
            return revision.rolled_back_to
        older = (each for each in self.newest_first() if each.number < revision.number)
        return next((each.number for each in older if _texts(each) == _texts(revision)), None)

    def baseline(self) -> Baseline:
        """Returns the last deployed revision, and the failed ones after it."""
        if not self.latest:
            return Baseline(self.namespace, f"release {self.where} is not installed yet", release=self.name)
        is_whole = self.latest.status in (Status.DEPLOYED, Status.UNINSTALLED)
        base = self.latest.number if is_whole else self._last_deployed()
        later = [] if base == self.latest.number else sorted((n for n in self._history if n > base), reverse=True)
        return Baseline(
            namespace=self.namespace,
            description=f"{f'revision {base}' if base else 'the failed revisions'} of release {self.where}",
            deployed=self.revision(base).manifest if base else Stream(""),
            release=self.name,
            latest=self.latest,
            failed=tuple(self.revision(number).manifest for number in later),
            history=self.newest_first,
            has_deployed_status=bool(base) and self.revision(base).status is Status.DEPLOYED,
        )

    def _last_deployed(self) -> int:
        """Returns the number of the last revision that was applied whole, or 0."""
        if deployed := [number for number, status in self._history.items() if status is Status.DEPLOYED]:
            return max(deployed)
        # A failed rollback marks the revision before it as superseded, even if that one is still running.
        return next((each.number for each in self.newest_first() if each.status is Status.SUPERSEDED or each.ran), 0)

    @cached_property
    def _history(self) -> dict[int, Status]:
        history = {}
        for entry in self._entries("history", "--max=100000", "--", self.name):
            try:
                status = Status(entry["status"])
                had_failed = status is Status.SUPERSEDED and _FAILED.match(entry["description"])
                history[entry["revision"]] = Status.FAILED if had_failed else status
            except (KeyError, TypeError, ValueError):
                raise UnexpectedOutput(self._doing) from None
        return history

    def _entries(self, verb: str, *arguments: str) -> list[Any]:
        return self._helm.run_for_json(
            self._doing, self._asked_namespace, verb, "--output=json", *arguments, shape=list
        )

    def _start_reading(self, *flags: str) -> Callable[[], Revision]:
        """Starts `helm get all`, and returns a function that waits for the revision."""
        arguments = ("get", "all", f"--template={_TEMPLATE}", *flags, "--", self.name)
        wait_for_output = self._helm.start(self._doing, self._asked_namespace, *arguments)
        return lambda: self._parse(wait_for_output())

    def _parse(self, output: str) -> Revision:
        try:
            _, heading, hooks, manifest, _ = output.split("\0")
            heading, _, description = heading.partition("\n")
            number, status, namespace, started_at, installed_at, helm_version, *rest = heading.split()
            return Revision(
                number=int(number),
                status=Status(status),
                namespace=namespace,
                manifest=Stream(manifest, f"revision {number}"),
                hooks=Stream(hooks, f"revision {number}"),
                read_by_helm_4=helm_version == "4",
                applied_server_side="ssa" in rest,
                started_at=int(started_at),
                installed_at=int(installed_at),
                rollout="".join(word.removeprefix(_ROLLOUT) for word in rest if word.startswith(_ROLLOUT)),
                description=description,
            )
        except ValueError:
            raise UnexpectedOutput(self._doing) from None


def _texts(revision: Revision) -> list[str]:
    return [document.text for document in revision.manifest.documents]
