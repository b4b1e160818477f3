"""One run's inputs: its arguments, config and manifests, and what they are compared with."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from postrender.cli.arguments import Arguments
from postrender.cli.options import Command
from postrender.config.load import Config, read_settings
from postrender.context import Context
from postrender.errors import Error
from postrender.files import read_text
from postrender.helm.caller import Caller, find_helm_library_caller, is_helm_4_plugin
from postrender.helm.command_line import CommandLine
from postrender.helm.revisions import Baseline, Revisions
from postrender.manifest.pointer import Object
from postrender.manifest.stream import Stream
from postrender.review import review
from postrender.upgrade.model import Review

if TYPE_CHECKING:
    from postrender.cli.cluster_access import ClusterAccess
    from postrender.recreate.plan import Work

_MODULES_OF_AN_UPGRADE = (
    "filters.checksums.adoption", "filters.checksums.rolls", "filters.checksums.string_data",
    "filters.hostpaths.workloads", "upgrade.decide", "upgrade.helm_checks",
)  # fmt: skip


class Invocation:
    def __init__(self, arguments: Arguments, caller: Caller | None, cleanup: ExitStack) -> None:
        self._typed = arguments
        self.cleanup = cleanup
        self.caller = caller if arguments.command is Command.FILTER else None
        self.helm_line = self.caller.line if self.caller else None  # of the Helm that the manifests are for
        self._rendered: str | None = None  # the manifests, if they do not come on stdin

    @contextmanager
    def afresh(self, helm_line: CommandLine, rendered: str | None = None) -> Iterator["Invocation"]:
        """One step of a command that runs Helm. It reads the release anew, and has its own copy of the arguments."""
        with ExitStack() as cleanup:
            step = Invocation(self._typed, None, cleanup)
            step.arguments = copy(self.arguments)
            step.config = self.config
            step.helm_line = helm_line
            step._rendered = rendered
            yield step

    @cached_property
    def arguments(self) -> Arguments:
        """What was typed, over what the config file says."""
        if self._typed.config:
            from postrender.cli.file_options import apply_file_options

            apply_file_options(self._typed, self._file_settings, self._typed.config)
        return self._typed

    @cached_property
    def config(self) -> Config:
        return Config(self._file_settings, list(self._typed.profile))

    @cached_property
    def _file_settings(self) -> Object:
        path = self._typed.config
        named = self.caller.line.positional[1:-1] if self.caller else []  # between the verb and the chart
        if self._typed.helm_words:
            named = self._typed.helm_words.names
        return read_settings(path, self._typed.release or next(iter(named), None)) if path else {}

    @cached_property
    def access(self) -> "ClusterAccess":
        from postrender.cli.cluster_access import ClusterAccess

        return ClusterAccess(
            self.arguments, self.caller, self.helm_line, self._release_name, self._namespace, self.cleanup
        )

    @cached_property
    def input_text(self) -> str:
        if self._rendered is None and os.isatty(0):
            raise Error("manifests come on stdin: try `helm template CHART | postrender plan`, or --help")
        text = read_text(0, "the input") if self._rendered is None else self._rendered
        for program in self.arguments.before:
            from postrender.cli.before import run_before

            text = run_before(program, text)
        return text

    def start_reading(self) -> None:
        if self._release_name:
            self.access.start_reading()

    def read_manifests(self) -> Stream:
        self.start_reading()
        config, stream = self.config, Stream(self.input_text)
        stream.select({"ConfigMap", "Secret", *(rule.scope.kind for rule in config.workloads)})
        if self._release_name:
            _prepare_for_rehearsal(stream, config)
        stream.check()
        if self.caller and self.caller.line.changes_cluster and self._release_name and self.arguments.recreate:
            from postrender.cli.same_target import require_helms_target

            require_helms_target(self.arguments, self.caller, self.access)
        return stream

    def review(self, stream: Stream, is_rollback: bool = False) -> tuple[Review, "Work | None"]:
        return review(stream, self.context_for(stream, is_rollback))

    def context_for(self, stream: Stream, is_rollback: bool = False) -> Context:
        baseline = self._baseline
        context = Context(
            config=self.config,
            settings=self.arguments.settings(),
            baseline=baseline,
            revisions=Revisions(baseline, stream, is_rollback),
            is_rollback=is_rollback,
            helm_line=self.helm_line,
        )
        if self._release_name or self._reads_cluster_at_install:
            return self.access.extend(context, stream)
        return context

    @property
    def _reads_cluster_at_install(self) -> bool:
        """With no release to compare with, the cluster is contacted only for an option that asks for it."""
        arguments, line = self.arguments, self.helm_line
        is_in_view = line and line.reaches_cluster and not (arguments.offline or arguments.previous)
        options_that_ask: list[bool] = [arguments.live_config, self.config.picks_profiles]
        return bool(is_in_view) and any(options_that_ask)

    @cached_property
    def _baseline(self) -> Baseline:
        if self._release_name:
            return self.access.release.baseline()
        if not (path := self.arguments.previous):
            return Baseline(self._namespace)
        previous = Stream(read_text(path, path), path)
        previous.check()
        require_objects(previous)
        return Baseline(self._namespace, path, previous)

    @cached_property
    def _release_name(self) -> str | None:
        arguments = self.arguments
        if arguments.release or arguments.previous or arguments.offline:
            return arguments.release
        if not self.caller and is_helm_4_plugin() and arguments.command is Command.FILTER:
            raise Error("cannot see Helm's command line; pass --post-renderer-args=--release=NAME, or --offline")
        if not self.caller and arguments.command is Command.FILTER and (program := find_helm_library_caller()):
            raise Error(
                f"{program} uses Helm as a library, so postrender cannot see the release and would undo its earlier "
                "changes. Give the post-renderer the arguments --release=NAME, --namespace=NAME and "
                "--kube-context=NAME; or --offline, if this only renders a chart"
            )
        return self.helm_line.release() if self.helm_line else None

    @cached_property
    def _namespace(self) -> str:
        """Empty if it is left to the kubeconfig, or unknown."""
        if self.helm_line:
            return self.arguments.namespace or self.helm_line.namespace
        return self.arguments.namespace or (os.environ.get("HELM_NAMESPACE", "") if self.arguments.release else "")


def _prepare_for_rehearsal(stream: Stream, config: Config) -> None:
    """Does the importing and parsing that is sure to be needed, while Helm reads the release."""

    for module in _MODULES_OF_AN_UPGRADE:
        import_module(f"postrender.{module}")
    _ = stream.everything(), config.immutable, config.references


def require_objects(stream: Stream) -> None:
    """Outside Helm, an empty pipe usually means that the command before it failed."""
    if not stream.has_objects():
        raise Error(f"{stream.origin} holds no Kubernetes objects")
