"""Runs the user's own post-renderer: a --before, or Helm's --post-renderer. Helm itself takes only one."""

import errno
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from glob import escape, glob
from typing import IO

from postrender.errors import Error
from postrender.files import read_text
from postrender.helm.program import Helm, program_words
from postrender.manifest.parse import YamlError, parse
from postrender.manifest.pointer import Object, get_list, get_text
from postrender.manifest.stream import Stream

_LINES_OF_STDERR = 10
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def run_before(value: str, manifests: str) -> str:
    command = program_words(value, "--before")
    return _run(command, {}, f"--before {shlex.quote(command[0])}", manifests)  # an argument could be a token


def run_post_renderer(words: tuple[str, ...], helm: Helm, manifests: str) -> str:
    """Runs the value of --post-renderer with its arguments. It names a plugin to Helm 4, and a program to Helm 3."""
    name = f"--post-renderer {shlex.quote(words[0])}"
    if helm.is_helm_3 or not (found := _find_plugin(words[0], helm.plugin_folders)):
        return _run(list(words), {}, name, manifests)
    folder, plugin = found
    env = helm.settings | {"HELM_PLUGIN_NAME": words[0], "HELM_PLUGIN_DIR": folder}
    if not (command := _command_of_plugin(plugin, os.environ | env)):
        raise Error(f"cannot run {name}: that plugin has no program for this system; give one with --before=PROGRAM")
    return _run([*command, *words[1:]], env, name, manifests)


def _find_plugin(name: str, folders: list[str]) -> tuple[str, Object] | None:
    """The folder and the plugin.yaml of the Helm 4 post-renderer that has this name."""
    for folder in folders:
        for path in sorted(glob(os.path.join(escape(os.path.abspath(folder)), "*", "plugin.yaml"))):
            with suppress(Error, YamlError):
                plugin = parse(read_text(path, path).removeprefix("\ufeff")).value
                if (get_text(plugin, "/name"), get_text(plugin, "/type")) == (name, "postrenderer/v1"):
                    return os.path.dirname(path), plugin
    return None


def _command_of_plugin(plugin: Object, env: dict[str, str]) -> list[str]:
    """The plugin's command that fits this system best, with its variables expanded as Helm does."""
    machine = platform.machine()
    here = {"/os": sys.platform, "/arch": _GO_ARCHITECTURES.get(machine, machine)}
    entries = get_list(plugin, "/runtimeConfig/platformCommand")
    fitting = [each for each in entries if all(get_text(each, key).lower() in ("", here[key]) for key in here)]
    if not fitting:
        return []
    best = max(fitting, key=lambda each: [bool(get_text(each, key)) for key in here])
    words = [*get_text(best, "/command").split(), *map(str, get_list(best, "/args"))]
    return [re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda name: env.get(name[1] or name[2], ""), word) for word in words]


def _run(command: list[str], env: dict[str, str], name: str, manifests: str) -> str:
    origin = f"the output of {name}"
    with _start(command, env, name) as process, ThreadPoolExecutor() as threads:
        assert process.stdin and process.stdout and process.stderr
        threads.submit(_feed, process.stdin, manifests)
        stderr = threads.submit(process.stderr.read)
        try:
            output = read_text(process.stdout.fileno(), origin)
            code = process.wait()
        finally:
            process.kill()
            process.stdout.close()  # its own children may still be writing
    if code:
        ending = f"exit code {code}" if code > 0 else f"signal {-code}"
        raise Error(f"{name} failed with {ending}{_explanation(stderr.result(), manifests)}")
    stream = Stream(output, origin)
    stream.check()
    if not stream.has_objects() and Stream(manifests).has_objects():
        raise Error(f"{name} printed no Kubernetes objects, and Helm would delete every object that is left out")
    return output


def _start(command: list[str], env: dict[str, str], name: str) -> "subprocess.Popen[bytes]":
    program = command[0]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | env)
    except OSError as error:
        if error.errno == errno.EACCES:
            advice = "it must be an executable file"
        elif shutil.which(program):
            advice = "its first line must be #! and an interpreter that exists, with a Unix line end"
        elif os.path.isfile(program):
            advice = f"write ./{program} for a file in this folder"
        else:
            advice = "give its path, or put it on the PATH"
        raise Error(f"cannot run {name}: {error.strerror}; {advice}") from None


def _feed(stdin: IO[bytes], manifests: str) -> None:
    with suppress(BrokenPipeError), stdin:  # its exit code tells whether it was wrong to stop reading
        stdin.write(manifests.encode())


def _explanation(stderr: bytes, manifests: str) -> str:
    """The program's last lines on stderr, unless the manifests hold a Secret."""
    lines = stderr.decode(errors="replace").strip().splitlines()[-_LINES_OF_STDERR:]
    if not lines:
        return ""
    if Stream(manifests).select({"Secret"}):
        # Tools quote their input in errors, often cut short or escaped, so masking could miss a value.
        return "; its message could quote a Secret, so to see it, pipe `helm template` into the program"
    return ":" + "".join(f"\n    {line}" for line in lines)
