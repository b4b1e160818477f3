"""Runs Helm with this very process as its post-renderer. relay.py is the script that Helm starts for that.

Helm waits while the manifests are reviewed. So one render serves the plan, the question and the upgrade.
"""

import json
import os
import re
import select
import socket
import stat
import sys
import tempfile
from functools import partial
from glob import escape, glob
from typing import NamedTuple

from postrender.errors import Error
from postrender.files import write_private
from postrender.helm.caller import NOTHING_RENDERED, Caller, find_caller
from postrender.helm.command_line import CommandLine, Flag
from postrender.helm.program import WRAPPERS_RUN, Helm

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
# Helm and postrender set these for the relay, so they are not the wrapper's.
_NOT_FOLLOWED = ("HELM_PLUGIN", "HELM_BIN", WRAPPERS_RUN)
# Where a path stands in each flag's value.
_PATHS = {"--values": r"[^,]+", "--set-file": r"(?<==)[^,]+", "--kubeconfig": r".+"}
_DESCRIPTOR = r"/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+"


class Rendered(NamedTuple):
    manifests: str
    line: CommandLine  # the real Helm's, less the flags that were added to get the manifests
    caller: Caller | None  # the real Helm, which may be behind a wrapper


class Rendering:
    """A running Helm that sends us its manifests. It has ended when the `with` block is left."""

    def __init__(self, helm: Helm, line: CommandLine, private_folder: str, only_looks: bool) -> None:
        """With `only_looks`, it is a dry run that gets no answer."""
        self._line = line
        self._added = [Flag.POST_RENDERER, Flag.POST_RENDERER_ARGS]
        self._connection: socket.socket | None = None
        self._has_answered = False
        folder = tempfile.mkdtemp(dir=private_folder)
        path = os.path.join(folder, "relay")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen()

        if only_looks:
            self._added.append(Flag.DRY_RUN)
            line = line.without(Flag.DRY_RUN, Flag.HIDE_SECRET).with_flags(["--dry-run=server"])
        renderer, env = (sys.executable, {}) if helm.is_helm_3 else (_PLUGIN_NAME, _add_relay_plugin(helm, folder))
        relay = [f"{Flag.POST_RENDERER_ARGS.value}={word}" for word in ("-I", "-S", _RELAY, path)]
        line = line.with_flags([f"{Flag.POST_RENDERER.value}={renderer}", *relay])
        self.process = helm.launch(line, env, shows_stdout=not only_looks)

    def __enter__(self) -> "Rendering":
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self.process.shows_stderr = self._has_answered  # it would only say that the post-renderer has failed
            self._connection.close()
            if not self._has_answered:
                self.process.has_ended(within_seconds=5)
        self._listener.close()
        self.process.cancel()

    def receive(self) -> Rendered | None:
        """Waits for the manifests. Returns None if Helm has failed before it had them. It has then said why."""
        while not select.select([self._listener], [], [], 0.05)[0]:
            if self.process.has_ended():
                if self.process.succeeds():
                    raise Error("Helm did not run postrender; a wrapper may have put in its own post-renderer")
                return None
        self._connection, _ = self._listener.accept()
        self._listener.close()
        with self._connection.makefile("rb") as lines:
            if not (sent := lines.readline()).endswith(b"\n"):
                return None
        request = json.loads(sent)
        self.process.helm_pid = request["helm"]

        # A wrapper may change Helm's flags and variables, as helm-secrets does. postrender must go where Helm goes.
        _take_environment(request["environment"])
        caller = find_caller(request["helm"])
        line = caller.line if caller and caller.line.verb else self._line
        return Rendered(request["manifests"], line.without(*self._added), caller)

    def answer(self, documents: list[str]) -> None:
        """Gives Helm the manifests to go on with."""
        if not self._connection:
            raise Error("Helm has sent no manifests")
        text = "".join(documents)
        self._has_answered = True
        try:
            self._connection.sendall(json.dumps(text if text.strip() else NOTHING_RENDERED).encode() + b"\n")
        except OSError:
            raise Error("Helm has ended before it got the manifests") from None


def with_copies_of_pipes(line: CommandLine, private_folder: str) -> CommandLine:
    """Copies each file that can be read only once, such as `--values -` or `<(command)`. Helm may run several times."""
    words = []
    for word in line.flag_words:
        name, _, value = word.partition("=")
        copy = partial(_copy_if_pipe, private_folder)
        words.append(f"{name}={re.sub(_PATHS[name], copy, value)}" if name in _PATHS else word)
    return CommandLine([*line.positional, *words])


def _copy_if_pipe(folder: str, match: re.Match[str]) -> str:
    path = match[0]
    is_pipe = os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
    if not (path == "-" or is_pipe or re.fullmatch(_DESCRIPTOR, path)):
        return path
    descriptor, copy = tempfile.mkstemp(".yaml", dir=folder)
    try:
        with open(descriptor, "wb") as target, open(0 if path == "-" else path, "rb", closefd=path != "-") as source:
            target.write(source.read())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    return copy


def _take_environment(environment: dict[str, str]) -> None:
    for name in {*os.environ, *environment}:
        if not name.startswith(_NOT_FOLLOWED):
            os.environ.pop(name, None)
            if name in environment:
                os.environ[name] = environment[name]


def _add_relay_plugin(helm: Helm, folder: str) -> dict[str, str]:
    """Makes a plugin folder with the relay and links to the user's plugins, and returns the variables that use it.

    Helm 4 takes only a plugin as a post-renderer.
    """
    plugins = os.path.join(folder, "plugins")
    os.makedirs(os.path.join(plugins, _PLUGIN_NAME))
    write_private(os.path.join(plugins, _PLUGIN_NAME, "plugin.yaml"), json.dumps(_PLUGIN))
    for own in helm.plugin_folders:
        for plugin in glob(os.path.join(escape(os.path.abspath(own)), "*")):
            if not os.path.lexists(link := os.path.join(plugins, os.path.basename(plugin))):
                os.symlink(plugin, link)
    return {"HELM_PLUGINS": plugins, _PYTHON: sys.executable}
