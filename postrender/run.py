"""The state of one run of a command: its options, its Helm, its cluster and its release.

Each part is imported and started when it is first used. So an offline run loads none of them, and a real upgrade
starts Helm and kubectl before it imports the review.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from postrender.errors import Error, MissingProgram
from postrender.files import read_text
from postrender.helm.caller import Caller, find_helm_library_caller, is_helm_4_plugin
from postrender.helm.command_line import CommandLine
from postrender.kube.connection import Connection
from postrender.options import FIELDS, Command, Options
from postrender.output.streams import debug, tell, write_out

if TYPE_CHECKING:
    from postrender.config.load import Config
    from postrender.helm.crds import CrdChange
    from postrender.helm.program import Helm
    from postrender.helm.release import Release
    from postrender.helm.rendering import Rendering
    from postrender.kube.cluster import Cluster
    from postrender.kube.processes import Children
    from postrender.kube.proxy import Proxy

_LIKE_A_TYPO = 0.85  # Helm's --recreate-pods is 0.8 alike to --recreate


class Run:
    def __init__(
        self, typed: Options, helm_command: CommandLine | None, caller: Caller | None, cleanup: ExitStack
    ) -> None:
        """`helm_command` is what postrender is to run Helm with. `caller` is the Helm that runs the filter."""
        self.typed = typed
        self.caller = caller
        self.runs_helm = helm_command is not None
        self.helm_line = caller.line if caller else None  # of the Helm that the manifests are for
        self.has_recreated = False  # whether a recreate has begun to change the cluster
        self.has_applied_crds = False
        self.crds: tuple[CrdChange, ...] | None = None  # how the chart's crds/ differs from the cluster, once known
        self.why_crds_are_unknown = ""
        self._typed_command = helm_command or CommandLine([])
        self._cleanup = cleanup
        self._files: dict[str, dict[str, Any]] = {}
        self._rendered: str | None = None  # the manifests, if they do not come on stdin
        self._proxy: Proxy | None = None

    # The options

    @cached_property
    def options(self) -> Options:
        """What was typed, over what the config file says."""
        return self.options_with([])

    def options_with(self, words: Iterable[str]) -> Options:
        """The options as they would be if these words had been typed too."""
        typed = self.typed.adding(words)
        return typed.with_file(self._read_file(typed.config), typed.config) if typed.config else typed

    @cached_property
    def config(self) -> "Config":
        from postrender.config.load import Config

        path = self.options.config
        return Config(self._read_file(path) if path else {}, list(self.options.profile))

    @contextmanager
    def using(self, options: Options) -> Iterator[None]:
        """Gives one step of a command other options, as when the user has consented to a recreate."""
        outer = self.options, self.config
        self.options = options
        if (options.config, options.profile) != (outer[0].config, outer[0].profile):
            del self.config
        try:
            yield
        finally:
            self.options, self.config = outer

    def _read_file(self, path: str) -> dict[str, Any]:
        """Reads a config file only once, since it may be a pipe."""
        from postrender.config.load import read_settings

        if path not in self._files:
            names = (self.caller.line if self.caller else self._typed_command).names
            self._files[path] = read_settings(path, self.typed.release or (names[0] if names[1:] else None))
        return self._files[path]

    # The manifests

    @cached_property
    def input_text(self) -> str:
        """The manifests, after the user's own post-renderers."""
        if self._rendered is None and os.isatty(0):
            raise Error("manifests come on stdin: try `helm template CHART | postrender plan`, or --help")
        text = read_text(0, "the input") if self._rendered is None else self._rendered
        if self.options.has_before:
            from postrender.helm.post_renderer import run_before, run_post_renderer

            if self.options.post_renderer:
                text = run_post_renderer(self.options.post_renderer, self.helm, text)
            for program in self.options.before:
                text = run_before(program, text)
        return text

    # Helm

    @cached_property
    def children(self) -> "Children":
        """The child processes with their one watchdog, and the private folder."""
        from postrender.kube.processes import Children

        children = Children()
        self._cleanup.callback(children.close)
        return children

    @cached_property
    def helm(self) -> "Helm":
        from postrender.helm.program import Helm

        helm = Helm(self.typed.helm, self.children, self.debug)
        helm.follow(self.helm_line, self.caller, self._typed_connection)
        return helm

    @cached_property
    def helm_command(self) -> CommandLine:
        """What postrender runs Helm with. It can run several times, and it leaves a rollback to postrender."""
        from postrender.helm.rendering import with_copies_of_pipes

        line = self._typed_command.without_atomic()
        self.helm.check_program(line)
        if "timeout" in self.options.given:
            line = line.with_flags([f"--timeout={self.options.timeout:.12g}s"])
        return with_copies_of_pipes(line, self.children.folder)

    @property
    def is_atomic(self) -> bool:
        """Whether the user has asked for a rollback if the upgrade fails."""
        return self._typed_command.is_atomic

    @contextmanager
    def render(self, only_looks: bool = False) -> Iterator["Rendering | None"]:
        """Runs `helm_command` until it has rendered the chart, and makes that the input. Helm then waits for an answer.

        Gives None if Helm has failed, and has said why. With `only_looks` it is a dry run, which gets no answer.
        """
        from postrender.helm.rendering import Rendering

        with Rendering(self.helm, self.helm_command, self.children.folder, only_looks) as rendering:
            if rendered := rendering.receive():
                self._rendered = rendered.manifests
                vars(self).pop("input_text", None)
                self.follow(rendered.line, rendered.caller)
            else:
                self.tell_likely_typos()
            yield rendering if rendered else None

    def follow(self, line: CommandLine, helm: Caller | None = None) -> None:
        """From now on, the release and the cluster are those of this Helm command."""
        self.helm_line = line
        self.helm.follow(line, helm, self._typed_connection)
        self.reload()

    def tell_likely_typos(self) -> None:
        """Names each flag that went to Helm but is nearly one of postrender's options. Call it if Helm fails early."""
        from difflib import get_close_matches

        for flag in dict(self._typed_command.flags):
            if flag not in FIELDS and (close := get_close_matches(flag, FIELDS, 1, _LIKE_A_TYPO)):
                self.tell(f'postrender: {flag} went to Helm; did you mean "{close[0]}"?\n')

    @property
    def _typed_connection(self) -> Connection:
        return Connection(self.typed.kubeconfig, self.typed.kube_context)

    # The release and the cluster

    def reload(self) -> None:
        """Forgets what was read from Helm and the cluster. Call it after a write, or after waiting for the user."""
        for name in ("release", "namespace", "cluster", "server_and_context"):
            vars(self).pop(name, None)
        self.helm.forget_dry_runs()

    def start_reading(self) -> None:
        """Starts kubectl and Helm's read of the release, if there is one to compare with, and does not wait."""
        if self.release_name:
            self.has_kubectl()
            _ = self.release

    @cached_property
    def release_name(self) -> str | None:
        """The release to compare with. None at an install, and with --previous or --offline."""
        typed = self.typed
        if typed.release or typed.previous or typed.offline:
            return typed.release
        if typed.command is Command.FILTER and not self.caller:
            if is_helm_4_plugin():
                raise Error("cannot see Helm's command line; pass --post-renderer-args=--release=NAME, or --offline")
            if program := find_helm_library_caller():
                raise Error(
                    f"{program} uses Helm as a library, so postrender cannot see the release and would undo its "
                    "earlier changes. Give the post-renderer the arguments --release=NAME, --namespace=NAME and "
                    "--kube-context=NAME; or --offline, if this only renders a chart"
                )
        return self.helm_line.release() if self.helm_line else None

    @cached_property
    def release(self) -> "Release":
        from postrender.helm.release import Release

        if not self.release_name:
            raise Error("this needs --release NAME")
        return Release(self.release_name, self.given_namespace, self.helm, self.typed.command is Command.ROLLBACK)

    @property
    def given_namespace(self) -> str:
        """Empty if it is left to the kubeconfig, or unknown."""
        if self.helm_line:
            return self.typed.namespace or self.helm_line.namespace
        return self.typed.namespace or (os.environ.get("HELM_NAMESPACE", "") if self.typed.release else "")

    @cached_property
    def namespace(self) -> str:
        return self.release.namespace if self.release_name else self.given_namespace or self.helm.default_namespace()

    @cached_property
    def cluster(self) -> "Cluster":
        """Its first request waits for Helm's read of the release, so that a login asks only once."""
        from postrender.kube.api import Api
        from postrender.kube.cluster import Cluster

        return Cluster(Api(self._running_proxy, self.debug), self.namespace)

    @cached_property
    def server_and_context(self) -> tuple[str, str]:
        """The server's address and the context's name."""
        from postrender.kube.proxy import server_and_context

        return server_and_context(self.helm.connection, self.children)

    def leave_process_group(self) -> None:
        """From now on, a signal to our process group does not reach Helm or kubectl."""
        self.children.are_detached = True
        if self._proxy:
            self._proxy.close()
            self._proxy = None
        self.reload()

    def has_kubectl(self) -> bool:
        with suppress(MissingProgram):
            return bool(self._running_proxy())
        return False

    def _running_proxy(self) -> "Proxy":
        """The one proxy. Another is started only if Ctrl-C has ended it, or a wrapper of Helm has changed cluster."""
        from postrender.kube.proxy import Proxy

        if not (self._proxy and self._proxy.serves(self.helm.connection)):
            if self._proxy:
                self._proxy.close()
            self._proxy = None  # the next line raises if there is no kubectl
            self._proxy = Proxy(self.helm.connection, self.children)
        return self._proxy

    # What the user is told

    @property
    def what_has_changed(self) -> str:
        """The words for a run that stops before Helm applies anything."""
        if self.has_recreated:
            return "nothing else was changed after the earlier recreate"
        return "the CRDs stay applied, but nothing else was changed" if self.has_applied_crds else "nothing was changed"

    def tell(self, text: str, failed: bool = False) -> None:
        tell(text, self.caller, failed)

    def progress(self, line: str) -> None:
        """A line on stderr, unless --quiet is given."""
        if not self.options.quiet:
            self.tell(f"postrender: {line}\n")

    def say(self, line: str) -> None:
        """A line on stdout, for the commands that print no manifests. --quiet hides it if there is no question."""
        if not (self.options.quiet and self.options.yes):
            write_out([line + "\n"])

    def debug(self, line: str) -> None:
        debug(line, self.caller)
