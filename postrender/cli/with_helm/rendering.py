"""Runs Helm with this very process as its post-renderer.

Helm waits while the manifests are reviewed. So one render serves the plan, the question and the upgrade.
"""

import json
import os
import select
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from glob import escape, glob
from typing import NamedTuple

from postrender.cli.filter import NOTHING_RENDERED
from postrender.cli.helm_words import POST_RENDERER_ARGS
from postrender.cli.with_helm.command import HelmCommand, flag_words
from postrender.cli.with_helm.process import HelmProcess
from postrender.errors import Error
from postrender.files import write_private
from postrender.helm.caller import find_caller
from postrender.helm.command_line import CommandLine, Flag

_RELAY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "relay.py")
_PLUGIN_NAME = "postrender-relay"
# Helm splits a plugin's command at spaces, and expands variables after that.
_PYTHON = "HELM_PLUGIN_PYTHON"
_PLUGIN = {
    "apiVersion": "v1",
    "name": _PLUGIN_NAME,
    "version": "1.0.0",
    "type": "postrenderer/v1",
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": f"${{{_PYTHON}}}"}]},
}
_OF_PLUGINS = ("HELM_PLUGIN", "HELM_BIN")


class Rendered(NamedTuple):
    manifests: str
    line: CommandLine  # the real Helm's, less the flags that were added to get the manifests


class Rendering:
    def __init__(self, helm: HelmCommand, only_looks: bool, cleanup: ExitStack) -> None:
        self._helm = helm
        self._added = [Flag.POST_RENDERER.value, POST_RENDERER_ARGS]
        self._connection: socket.socket | None = None
        self.has_answered = False
        folder = tempfile.mkdtemp(dir=helm.folder)
        path = os.path.join(folder, "relay")
        self._listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(path)
        self._listener.listen()

        flags = helm.flags
        if only_looks:
            self._added.append(Flag.DRY_RUN.value)
            flags = [*helm.flags_without(Flag.DRY_RUN.value, "--hide-secret"), "--dry-run=server"]
        renderer, env = (sys.executable, {}) if helm.program.is_helm_3 else (_PLUGIN_NAME, self._plugins(folder))
        relay = [f"{POST_RENDERER_ARGS}={word}" for word in ("-I", "-S", _RELAY, path)]
        command = [*helm.start_of_line, *flags, f"{Flag.POST_RENDERER.value}={renderer}", *relay]
        self.process = HelmProcess(command, env, shows_stdout=not only_looks)

    def receive(self) -> Rendered | None:
        """None if Helm has failed before it had rendered the chart. It has then said why."""
        while not select.select([self._listener], [], [], 0.05)[0]:
            if self.process.has_ended():
                if self.process.succeeds():
                    raise Error("Helm did not run postrender; a wrapper may have put in its own post-renderer")
                self._helm.tell_likely_typos()
                return None
        self._connection, _ = self._listener.accept()
        self._listener.close()
        with self._connection.makefile("rb") as lines:
            if not (sent := lines.readline()).endswith(b"\n"):
                return None
        request = json.loads(sent)
        self.process.helm_pid = request["helm"]
        return Rendered(request["manifests"], self._follow_the_real_helm(request["helm"], request["environment"]))

    def answer(self, documents: list[str]) -> None:
        if not self._connection:
            raise Error("Helm has sent no manifests")
        text = "".join(documents)
        self.has_answered = True
        try:
            self._connection.sendall(json.dumps(text if text.strip() else NOTHING_RENDERED).encode() + b"\n")
        except OSError:
            raise Error("Helm has ended before it got the manifests") from None

    def close(self) -> None:
        """Ends Helm, if it still runs."""
        if self._connection:
            self.process.shows_stderr = self.has_answered  # it would only say that the post-renderer has failed
            self._connection.close()
            if not self.has_answered:
                self.process.has_ended(within_seconds=5)
        self._listener.close()
        self.process.cancel()

    def _follow_the_real_helm(self, pid: int, environment: dict[str, str]) -> CommandLine:
        """A wrapper may change Helm's flags and variables, as helm-secrets does. postrender must go where Helm goes."""
        for name in {*os.environ, *environment}:
            if not name.startswith(_OF_PLUGINS):
                os.environ.pop(name, None)
                if name in environment:
                    os.environ[name] = environment[name]
        caller = find_caller(pid)
        if caller and (found := caller.program_and_folder()):
            os.environ["HELM_BIN"] = found[0]
        line = caller.line if caller and caller.line.verb else self._helm.line
        return CommandLine([*line.positional, *flag_words(line, lambda name: name not in self._added)])

    def _plugins(self, folder: str) -> dict[str, str]:
        """Helm 4 takes only a plugin as a post-renderer. This run gets one, in a folder with links to the user's."""
        plugins = os.path.join(folder, "plugins")
        os.makedirs(os.path.join(plugins, _PLUGIN_NAME))
        write_private(os.path.join(plugins, _PLUGIN_NAME, "plugin.yaml"), json.dumps(_PLUGIN))
        for own in self._helm.program.plugin_folders:
            for plugin in glob(os.path.join(escape(os.path.abspath(own)), "*")):
                if not os.path.lexists(link := os.path.join(plugins, os.path.basename(plugin))):
                    os.symlink(plugin, link)
        return {"HELM_PLUGINS": plugins, _PYTHON: sys.executable}


@contextmanager
def rendering(helm: HelmCommand, only_looks: bool = False) -> Iterator[Rendering]:
    """With `only_looks`, it is a dry run that gets no answer. Helm has ended when the block is left."""
    with ExitStack() as cleanup:
        running = Rendering(helm, only_looks, cleanup)
        cleanup.callback(running.close)
        yield running
