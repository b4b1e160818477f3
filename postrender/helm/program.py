"""Runs Helm.

Helm's stdout can hold more than the answer: Helm 3 prints warnings about plugins there, and a wrapper may print
anything. So each reader looks for its answer within the output. HELM_NO_PLUGINS would stop the warnings, but also a
wrapper that runs `helm secrets`.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, TypeVar

from postrender.config.settings import call_timeout
from postrender.errors import Error, MissingProgram
from postrender.helm.caller import Caller, helm_major_version
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.kube.connection import Connection
from postrender.kube.processes import Children
from postrender.kube.proxy import no_answer
from postrender.manifest.pointer import Object

Json = TypeVar("Json", list[Any], dict[str, Any])

# Set for every Helm that postrender runs. It lists the wrappers that were run, in case one leads to postrender-helm.
WRAPPERS_RUN = "POSTRENDER_HELM_WRAPPERS"
_SECONDS_TO_CANCEL = 20
_ASSIGNMENT = r"\w+="
_CONNECTION = r"--namespace|--kube-(?!version)|--kubeconfig|KUBECONFIG=|HELM_KUBE|HELM_NAMESPACE="
# helm-secrets adds a post-renderer of its own to evaluate templates, and Helm 3 runs only the last.
_POST_RENDERER = r"\0(--post-renderer[\0=]|--evaluate-templates(?![\0=]false))"
# Helm has used such a file up, as with `--values -` or `--set-file key=<(command)`.
_READ_ONCE = r"(^|[=,])(-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+)($|,)"
_NOT_IN_DRY_RUN = ("--post-renderer", "--post-renderer-args", "--dry-run", "--output", "--dependency-update")


class HelmFailed(Error):
    """Helm exited with an error."""


class UnexpectedOutput(Error):
    """Helm succeeded, but its output lacks the answer. The output is not shown, since it may hold a Secret."""

    def __init__(self, doing: str) -> None:
        super().__init__(
            f"cannot {doing}: Helm printed something unexpected; "
            "check that $HELM_BIN, or else `helm`, is Helm 3 or 4, or a wrapper that passes its output on unchanged"
        )


class Helm:
    """The one place that runs Helm.

    `launch` runs a command of the user's with their program, which may be a wrapper such as `helm secrets`.
    `start` and `run` read with Helm's binary: the one that has rendered the chart, or else the wrapper's.
    """

    def __init__(self, option: str | None, children: Children, debug: Callable[[str], None]) -> None:
        """`option` is the value of --helm."""
        self.connection = Connection()
        self._option = option
        self._children = children
        self._debug = debug
        self._followed_binary: str | None = None
        self._dry_runs: dict[tuple[str, ...], Object] = {}

    def follow(self, line: CommandLine | None, caller: Caller | None, own: Connection) -> None:
        """Reads from the cluster of this line, with the binary of the Helm that runs it.

        For the connection, postrender's `own` flags win over those on Helm's line, and those over the environment.
        """
        binary, folder = (caller and caller.program_and_folder()) or (self._followed_binary, "")
        self._followed_binary = binary
        self.connection = _connection(own, line or CommandLine([]), folder)

    def check_program(self, line: CommandLine) -> None:
        """Refuses a wrapper that would put its own post-renderer in postrender's place."""
        by_variable = "secrets" in self._words and os.environ.get("HELM_SECRETS_EVALUATE_TEMPLATES") == "true"
        by_flag = re.search(_POST_RENDERER, "\0".join([*self._words, *line.flag_words, ""]))
        if line.verb and (by_variable or by_flag):
            raise Error(
                "the wrapper would add a second post-renderer, as helm-secrets does to evaluate templates, "
                "and Helm takes only one; run yours with --before=PROGRAM"
            )

    def launch(self, line: CommandLine, env: dict[str, str] | None = None, shows_stdout: bool = True) -> "HelmProcess":
        """Starts a command whose output the user sees."""
        command = [*self._words, *line.positional, *line.flag_words]
        return HelmProcess(command, marked_as_run(command[0]) | (env or {}), shows_stdout, self._children.are_detached)

    def start(self, doing: str, namespace: str, *arguments: str) -> Callable[[], str]:
        """Starts a read, and returns a function that waits for its output. `doing` follows "cannot" in an error."""
        connection = self.connection
        started = time.monotonic()
        limit = call_timeout()
        env = connection.helm_variables() | {"HELM_KUBETOKEN": connection.token, "HELM_KUBECONTEXT": connection.context}
        env |= {"HELM_NAMESPACE": namespace, "HELM_DEBUG": "false"}
        flags = [f"--kube-as-group={group}" for group in connection.as_groups]  # the variable splits at commas
        if connection.kubeconfig:
            flags.append(f"--kubeconfig={connection.kubeconfig}")
        binary = self._binary
        if not self._followed_binary:
            env |= marked_as_run(binary)
        child = self._children.start([binary, *flags, *arguments], env)
        outputs: list[bytes] = []

        def read() -> None:
            outputs.append(child.stdout.read())
            child.process.wait()

        reader = threading.Thread(target=read, daemon=True)
        reader.start()

        def finish() -> str:
            reader.join(limit)
            timed_out = reader.is_alive()
            code = self._children.end(child)
            self._debug(f"helm {arguments[0]} exit {code} {(time.monotonic() - started) * 1000:.0f} ms")
            if timed_out:
                raise Error(no_answer(os.path.basename(binary)))
            if code:
                raise HelmFailed(f"cannot {doing}: {child.cause_of_failure()}")
            return outputs[0].decode(errors="replace")

        return finish

    def run(self, doing: str, namespace: str, *arguments: str) -> str:
        return self.start(doing, namespace, *arguments)()

    def run_for_json(self, doing: str, namespace: str, *arguments: str, shape: type[Json]) -> Json:
        """Runs a command that has `--output=json`. Helm prints the list or mapping on one line."""
        for line in reversed(self.run(doing, namespace, *arguments).split("\n")):
            with suppress(ValueError):
                if isinstance(value := json.loads(line), shape):
                    return value
        raise UnexpectedOutput(doing)

    def default_namespace(self) -> str:
        doing = "read the kubeconfig"
        if line := re.search(r'(?m)^HELM_NAMESPACE="(.+)"', self.run(doing, "", "env")):
            return line[1]
        raise UnexpectedOutput(doing)

    def dry_run(self, line: CommandLine, namespace: str) -> Object | None:
        """Runs an upgrade once more, as a dry run with no post-renderer. Returns the release as Helm would store it.

        Returns None if the line cannot run again. Raises HelmFailed if Helm refuses it.
        """
        flags = line.keeping(lambda name: name not in _NOT_IN_DRY_RUN).flag_words
        is_used_up = any(re.search(_READ_ONCE, word) for word in flags + line.names)
        if line.verb is not Verb.UPGRADE or len(line.names) != 2 or is_used_up:
            return None
        words = ("upgrade", *flags, "--dry-run=server", "--output=json", "--", *line.names)
        if words not in self._dry_runs:
            self._dry_runs[words] = self.run_for_json("run the upgrade as a dry run", namespace, *words, shape=dict)
        return self._dry_runs[words]

    def forget_dry_runs(self) -> None:
        self._dry_runs.clear()

    @cached_property
    def version(self) -> tuple[int, int, int]:
        """It costs a process, so ask only when the answer decides something."""
        if found := re.search(r"(?m)^v(\d+)\.(\d+)(?:\.(\d+))?", _output([self._binary, "version", "--short"])):
            return int(found[1]), int(found[2]), int(found[3] or 0)
        raise UnexpectedOutput("read Helm's version")

    @property
    def is_helm_3(self) -> bool:
        """It costs a process only if Helm is behind a wrapper."""
        return (helm_major_version(shutil.which(self._binary) or "") or self.version[0]) == 3

    @property
    def settings(self) -> dict[str, str]:
        """The variables that `helm env` prints, and that Helm gives to a plugin."""
        return _settings(self._words)

    @property
    def plugin_folders(self) -> list[str]:
        return [folder for folder in _setting(self._words, "HELM_PLUGINS").split(os.pathsep) if folder]

    @property
    def _binary(self) -> str:
        return self._followed_binary or (_setting(self._words, "HELM_BIN") if self._words[1:] else self._words[0])

    @cached_property
    def _words(self) -> tuple[str, ...]:
        """The user's program with its arguments."""
        if not self._option:
            return (find_helm(),)
        words = tuple(map(os.path.expandvars, program_words(self._option, "--helm")))
        if re.match(_ASSIGNMENT, words[0]):
            words = ("env", *words)
        if flag := _connection_flag_in(words):
            raise Error(
                f"{flag} in --helm would send Helm elsewhere than postrender; "
                "give it to postrender, or in a Makefile set NAMESPACE, KUBE_CONTEXT or Helm's variables"
            )
        return words


class HelmProcess:
    """A Helm that `launch` has started. Unless it is detached, a login plugin of it can open our terminal."""

    def __init__(self, command: list[str], env: dict[str, str], shows_stdout: bool, is_detached: bool) -> None:
        self.shows_stderr = True
        reading, writing = os.pipe()
        stdout = None if shows_stdout else subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(
                command, stdout=stdout, stderr=writing, env=os.environ | env, start_new_session=is_detached
            )
        except OSError as error:
            raise MissingProgram(f"cannot run {command[0]}: {error.strerror}; is it on the PATH?") from None
        finally:
            os.close(writing)
        self.helm_pid = self._process.pid  # with a wrapper, the real Helm is another process
        self._copier = threading.Thread(target=self._copy_stderr, args=[reading], daemon=True)
        self._copier.start()

    def has_ended(self, within_seconds: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within_seconds)
        return self._process.returncode is not None

    def succeeds(self) -> bool:
        """Waits for it."""
        code = self._process.wait()
        self._copier.join(1)  # an agent that it has started may keep the pipe open
        return code == 0

    @property
    def was_killed(self) -> bool:
        return not 0 <= (self._process.returncode or 0) < 128  # a shell reports a signal as 128 and its number

    def cancel(self) -> None:
        """On SIGTERM, Helm marks its revision as failed and exits."""
        deadline = time.monotonic() + _SECONDS_TO_CANCEL
        if self._is_running():
            self._signal_helm(signal.SIGTERM)
        while self._is_running():
            if time.monotonic() > deadline:
                self._signal_helm(signal.SIGKILL)
                self._process.kill()
                break
            time.sleep(0.05)
        self.succeeds()

    def _is_running(self) -> bool:
        # A signal may have ended the wrapper alone. Helm then still holds its stderr open.
        return not self.has_ended() or (self.was_killed and self._copier.is_alive())

    def _signal_helm(self, number: signal.Signals) -> None:
        with suppress(OSError):
            os.kill(self.helm_pid, number)

    def _copy_stderr(self, pipe: int) -> None:
        with open(pipe, "rb", buffering=0) as source:
            while chunk := source.read(1 << 16):
                with suppress(OSError), open(2, "wb", closefd=False) as stderr:
                    stderr.write(chunk if self.shows_stderr else b"")


def find_helm() -> str:
    """The path of Helm: $HELM_BIN, or else the first `helm` on the PATH. It is never postrender-helm.

    postrender-helm may be installed as `helm`, or be behind a wrapper of that name. When it finds that postrender has
    called it, it hands the call on to the next Helm that has not been tried.
    """
    wanted = os.environ.get("HELM_BIN") or "helm"
    if not (first := shutil.which(wanted)):
        return wanted  # the error comes when it is run
    on_path = (shutil.which("helm", path=folder or os.curdir) for folder in os.get_exec_path())
    tried = os.environ.get(WRAPPERS_RUN, "").split(os.pathsep)
    others = [path for path in (first, *on_path) if path and os.path.realpath(path) != os.path.realpath(sys.argv[0])]
    # A wrapper may be tried twice, since a plugin of the Helm behind it may rightly call postrender-helm.
    for times in (0, 1):
        if helm := next((path for path in others if tried.count(os.path.realpath(path)) == times), None):
            return helm
    raise MissingProgram("cannot find Helm itself, but only postrender-helm; set HELM_BIN to Helm's path")


def marked_as_run(program: str) -> dict[str, str]:
    """The variable by which postrender-helm can tell that postrender has called it, and through which wrappers."""
    path = os.path.realpath(shutil.which(program) or program)
    wrappers = [os.environ.get(WRAPPERS_RUN, ""), "" if helm_major_version(path) else path]
    return {WRAPPERS_RUN: os.pathsep.join(filter(None, wrappers))}


def program_words(value: str, option: str) -> list[str]:
    """Splits an option's value into a program and its arguments. A file's path is taken whole, spaces and all."""
    try:
        words = [value] if os.path.isfile(value) else shlex.split(value)
    except ValueError:
        raise Error(f"{option} has a quote that is not closed, or ends in a backslash") from None
    if "\0" in value:
        raise Error(f"{option} has a NUL character")
    if not words:
        raise Error(f"{option} needs a value")
    # In `--before=~/bin/mine`, the user's shell leaves the tilde alone.
    return [os.path.expanduser(words[0]), *words[1:]]


def _connection_flag_in(words: tuple[str, ...]) -> str | None:
    """The first of a wrapper's words that chooses a cluster or a namespace."""
    for word, following in zip(words, (*words[1:], ""), strict=True):
        if re.match(_CONNECTION, word):
            return word.partition("=")[0]
        # Other programs have a -n too, as in `nice -n 5 helm`. So Helm is asked whether it has got this one.
        if word.startswith("-n") and _setting(words, "HELM_NAMESPACE") == (word[2:].removeprefix("=") or following):
            return "-n"
    return None


def _setting(program: tuple[str, ...], name: str) -> str:
    """One line of `helm env`."""
    if name not in _settings(program):
        raise UnexpectedOutput("read Helm's settings")
    return _settings(program)[name]


@cache
def _settings(program: tuple[str, ...]) -> dict[str, str]:
    return dict(re.findall(r'(?m)^(\w+)="(.*)"$', _output([*program, "env"])))


def _output(command: list[str]) -> str:
    """Runs a command that needs no cluster. The user sees its stderr, which tells what is wrong with a wrapper."""
    env = os.environ | marked_as_run(command[0])
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env, timeout=call_timeout()
        )
    except OSError as error:
        raise MissingProgram(f"cannot run {command[0]}: {error.strerror}; is it on the PATH?") from None
    except subprocess.TimeoutExpired:
        raise Error(f"{command[0]} gave no answer in {call_timeout():g} s") from None
    return done.stdout.decode(errors="replace")


def _connection(own: Connection, line: CommandLine, folder: str) -> Connection:
    def setting(flag: Flag, variable: str) -> str:
        value = line.value(flag)
        return os.environ.get(variable, "") if value is None else value

    def path(flag: Flag, variable: str) -> str:
        return os.path.join(folder, given) if (given := line.value(flag)) else setting(flag, variable)

    groups = line.values(Flag.AS_GROUP) or os.environ.get("HELM_KUBEASGROUPS", "").split(",")
    return Connection(
        kubeconfig=own.kubeconfig or path(Flag.KUBECONFIG, ""),
        context=own.context or setting(Flag.CONTEXT, "HELM_KUBECONTEXT"),
        server=setting(Flag.SERVER, "HELM_KUBEAPISERVER"),
        ca_file=path(Flag.CA_FILE, "HELM_KUBECAFILE"),
        tls_server_name=setting(Flag.TLS_SERVER_NAME, "HELM_KUBETLS_SERVER_NAME"),
        skip_tls_verify=setting(Flag.SKIP_TLS_VERIFY, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY").lower()
        in ("true", "t", "1"),
        token=setting(Flag.TOKEN, "HELM_KUBETOKEN"),
        as_user=setting(Flag.AS_USER, "HELM_KUBEASUSER"),
        as_groups=tuple(filter(None, groups)),
    )
