"""Help, what a short run loads, and an installation that is broken."""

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


def test_a_run_with_nothing_to_compare_loads_no_other_feature():
    result = postrender([configmap(), workload(pod=reading())], "--offline", env={"PYTHONPROFILEIMPORTTIME": 1})
    loaded = {line.rpartition("| ")[2].strip().removeprefix("postrender.") for line in result.stderr.splitlines()}
    assert "filters.checksums.annotate" in loaded
    assert loaded & {"plan", "recreate", "verify", "kube.api", "upgrade.review", "filters.hostpaths.texts"} == set()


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
