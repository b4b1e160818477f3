"""Running postrender and other programs as users do."""

import fcntl
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import yaml

from support.forking import run_in_fork

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
POSTRENDER = str(Path(sys.executable).with_name("postrender"))
PREFIX = "checksum.postrender/"
TIMEOUT_SECONDS = 240


def isolated_env(home):
    """An environment that cannot lead to the user's kubeconfig, Helm folders or state."""
    env = {key: os.environ[key] for key in ("LANG", "LD_LIBRARY_PATH", "TMPDIR") if key in os.environ}
    path = [Path(sys.executable).parent, TOOLS / "kubernetes/bin", TOOLS / "helm3/bin", os.environ["PATH"]]
    return env | {"HOME": str(home), "PATH": os.pathsep.join(map(str, path)), "KUBECONFIG": f"{home}/no-kubeconfig"}


def run(*command, stdin="", env=None, cwd=None, on_start=None):
    """With no controlling terminal. Line ends pass unchanged, and an env value of None unsets.

    `on_start` is given the process.
    """
    words = [str(word) for word in command]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, env=_environment(env), cwd=cwd, start_new_session=True, **pipes) as process:
        try:
            if on_start:
                on_start(process)
            out, err = process.communicate(_as_bytes(stdin), timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    return _decoded(subprocess.CompletedProcess(words, process.returncode, out, err))


def _environment(changes):
    return {key: str(value) for key, value in (os.environ | (changes or {})).items() if value is not None}


def _as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def _decoded(result):
    """Also fails the test if the command has crashed."""
    result.stdout = result.stdout.decode()
    result.stderr = result.stderr.decode()
    assert "Traceback" not in result.stderr and "this is a bug" not in result.stderr, result.stderr
    return result


def ok(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def text_of(manifests):
    if isinstance(manifests, str | bytes):
        return manifests
    return yaml.dump_all(json.loads(json.dumps(manifests)), Dumper=yaml.CSafeDumper, explicit_start=True)


def load(text):
    return [document for document in yaml.safe_load_all(text) if document]


def postrender(manifests, *args, previous=None, config=None, env=None):
    """Runs the command in a fork. `previous` and `config` are written to files in the test's own folder.

    Use `run(POSTRENDER, ...)` to test the process itself: its start, its pipes or its signals.
    """
    files = []
    if previous is not None:
        Path("previous.yaml").write_bytes(text_of(previous).encode())
        files.append("--previous=previous.yaml")
    if config is not None:
        Path("config.yaml").write_bytes((config if isinstance(config, str) else yaml.safe_dump(config)).encode())
        files.append("--config=config.yaml")
    words = [POSTRENDER, *map(str, args), *files]
    if any(name.startswith("PYTHON") for name in env or {}):  # Python reads these only as it starts
        return run(*words, stdin=text_of(manifests), env=env)
    return _decoded(run_in_fork(words, _as_bytes(text_of(manifests)), _environment(env), TIMEOUT_SECONDS))


def rendered(manifests, *args, **options):
    return load(ok(postrender(manifests, *args, **options)).stdout)


def findings(manifests, *args, **options):
    return json.loads(postrender(manifests, "plan", "--output=json", *args, **options).stdout)["findings"]


def checksums(workload):
    annotations = workload["spec"]["template"].get("metadata", {}).get("annotations") or {}
    return {key.removeprefix(PREFIX): value for key, value in annotations.items() if key.startswith(PREFIX)}


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def example(page, language, containing):
    (block,) = (each for each in examples(page, language) if containing in each)
    return block


def is_shown_as(printed, shown):
    """In the manual, `...` stands for any text."""
    return re.fullmatch(".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown))), printed, re.DOTALL)


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


def on_terminal(*command, stdin=None, typed="", env=None):
    """Runs a command with a terminal for its output, and returns its exit code and the screen's text."""
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    process = subprocess.Popen(
        [str(word) for word in command],
        stdin=terminal if stdin is None else subprocess.PIPE,
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"} | (env or {}),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    os.write(screen, typed.encode())
    if stdin is not None:
        process.stdin.write(stdin.encode())
        process.stdin.close()
    text = b""
    try:
        while chunk := os.read(screen, 65536):
            text += chunk
    except OSError:  # how Linux says that the terminal has closed
        pass
    os.close(screen)
    return process.wait(), text.decode().replace("\r\n", "\n")


def write_program(path, script):
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)
    return Path(path).resolve()


def wrap_program(folder, name, script):
    """Returns a PATH on which the real program runs after a line of shell."""
    real, wrapper = shutil.which(name), folder / "wrappers" / name
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec "{real}" "$@"\n')
    wrapper.chmod(0o755)
    return f"{wrapper.parent}:{os.environ['PATH']}"
