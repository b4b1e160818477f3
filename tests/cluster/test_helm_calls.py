"""What postrender reads from Helm: its command line, and the output of the commands that postrender runs."""

from pathlib import Path

import pytest
from support.commands import ok, write_program
from support.objects import binding, configmap, job

from postrender.helm.command_line import CommandLine

NOISE = """echo 'WARNING: {not json} [1]'; echo '{"level": "info"}'"""


def test_a_dry_run_is_told_from_a_real_upgrade_as_helm_does(release):
    ok(release.upgrade([configmap()], plain=True))
    accepted = 0
    for value in ("", "none", "false", "False", "0", "f", "true", "1", "client", "server"):
        flags = ["--dry-run", f"--dry-run={value}"]
        before = release.revisions()
        if release.upgrade([configmap()], *flags, plain=True).returncode == 0:
            accepted += 1
            is_real = release.revisions() > before
            assert CommandLine(["upgrade", "rel", "chart", *flags]).changes_cluster == is_real, value
    assert accepted >= 6


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_warning_about_another_plugin_does_not_disturb_an_upgrade(release, monkeypatch):
    plugin = Path("plugins/other")
    plugin.mkdir(parents=True)
    (plugin / "plugin.yaml").write_text("{name: other, command: 'true', platformCommand: [{command: 'true'}]}")
    monkeypatch.setenv("HELM_PLUGINS", str(plugin.parent.resolve()))
    assert ok(release.helm("version")).stdout.startswith("WARNING")
    ok(release.upgrade([binding("view")]))
    assert release.upgrade([binding("edit")], plain=True).returncode  # so that the history is read too
    ok(release.upgrade([binding("edit")]))
    assert list(release.roles().values()) == ["edit"]


def test_a_wrapper_may_print_before_and_after_helm(release):
    env = {"HELM_BIN": write_program("wrapper", f'{NOISE}; helm "$@" || exit; {NOISE}')}
    assert "is not installed yet" in ok(release.postrender("plan", [job()], env=env)).stdout
    ok(release.upgrade([binding("view")], plain=True))
    assert release.upgrade([binding("edit")], plain=True).returncode
    expected = ok(release.postrender("plan", [binding("edit")])).stdout
    assert ok(release.postrender("plan", [binding("edit")], env=env)).stdout == expected
