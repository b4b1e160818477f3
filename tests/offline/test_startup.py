"""Help, what a short run loads, and an installation that is broken."""

import re
from importlib.util import find_spec

import pytest
from support.commands import POSTRENDER, ok, on_terminal, postrender, run
from support.objects import configmap, reading, workload

OWN_OPTIONS = {
    "upgrade": {"--yes"},
    "rollback": {"--yes"},
    "template": set(),
    "plan": {"--diff", "--output"},
    "recreate": {"--yes"},
    "verify": {"--output"},
}


@pytest.mark.parametrize("command", OWN_OPTIONS)
def test_each_command_has_help_of_its_own(command):
    text = ok(run(POSTRENDER, command, "--help")).stdout
    assert text.startswith(f"usage: postrender {command} ")
    assert set(text.split()) & {"--diff", "--output", "--yes"} == OWN_OPTIONS[command]


def test_the_main_help_names_every_command():
    text = ok(run(POSTRENDER, "--help")).stdout
    assert [command for command in OWN_OPTIONS if command not in text] == []


def imported(result):
    """The modules of a run with PYTHONPROFILEIMPORTTIME, in the order in which they finished loading."""
    return re.findall(r"(?m)^import time: .*\| +(\S+)$", result.stderr)


def assert_exist(modules):
    """A rule about a module that has been renamed would check nothing."""
    assert [name for name in modules if not find_spec(name)] == []


def test_a_run_with_nothing_to_compare_loads_no_other_feature():
    result = ok(postrender([configmap(), workload(pod=reading())], "--offline", env={"PYTHONPROFILEIMPORTTIME": 1}))
    features = [f"postrender.{name}" for name in ("plan", "recreate", "verify", "kube.api", "upgrade.decide")]
    slow = [*features, "argparse", "dataclasses", "http", "logging", "ruamel", "socket", "subprocess", "tempfile"]
    assert_exist(slow)
    assert "postrender.review" in imported(result)
    assert [name for name in slow if name in imported(result)] == []


def test_helm_and_kubectl_start_before_the_review_is_imported(tmp_path):
    # The hook logs the start of each process among the imports.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def log(event, arguments):\n"
        "    if event == 'subprocess.Popen':\n"
        "        print('import time: |', os.path.basename(arguments[0]), file=sys.stderr, flush=True)\n"
        "sys.addaudithook(log)\n"
    )
    order = imported(postrender([], "--release=rel", env={"PYTHONPROFILEIMPORTTIME": 1, "PYTHONPATH": tmp_path}))
    started = max(order.index("helm"), order.index("kubectl"))
    assert [name for name in ("postrender.context", "postrender.review") if order.index(name) < started] == []


def test_pyyaml_without_libyaml_gets_a_clear_message(tmp_path):
    # To Python, this is a PyYAML that was built without its C extension.
    (tmp_path / "sitecustomize.py").write_text('import sys\nsys.modules["yaml._yaml"] = None\n')
    result = postrender([configmap()], env={"PYTHONPATH": tmp_path})
    assert (result.returncode, result.stdout) == (2, "")
    assert "PyYAML" in result.stderr and "libyaml" in result.stderr


@pytest.mark.parametrize("debug", ["0", "1"])
def test_a_bug_shows_its_frames_under_debug_and_never_its_text(tmp_path, debug):
    (tmp_path / "yaml.py").write_text('raise ValueError("hunter2")\n')
    env = {"PYTHONPATH": str(tmp_path), "POSTRENDER_DEBUG": debug}
    code, screen = on_terminal(POSTRENDER, stdin="", env=env)
    assert code == 2
    assert "this is a bug: ValueError at yaml.py:1" in screen
    assert ("cli/main.py:" in screen) == (debug == "1")
    assert "hunter2" not in screen
