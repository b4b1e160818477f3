"""Each way to install runs an upgrade, outside the checkout."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.commands import TOOLS, checksums, eventually, ok, run
from support.installing import clone_into
from support.objects import configmap, never_ready, reading, workload
from support.recreating import app

pytestmark = pytest.mark.long


@pytest.fixture
def clone(release, tmp_path, monkeypatch):
    """For a user who has no postrender, and no plugins."""
    folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if not Path(folder, "postrender").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    monkeypatch.setenv("HOME", str(tmp_path / "it's home"))
    monkeypatch.delenv("HELM_PLUGINS")
    monkeypatch.setenv("POSTRENDER_PYTHON", sys.executable)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(TOOLS / "wheels"))
    return clone_into(tmp_path)


def assert_upgrades(release, *command):
    for value in "12":
        release.write([configmap(data={"a": value}), workload(pod=reading())])
        ok(run(*command, "upgrade", "rel", "chart", "--install", "--namespace", release.namespace))
    assert release.history() == ["superseded", "deployed"]
    assert checksums(release.get("deployment/web"))


def plugins():
    return sorted(path.name for path in Path.home().glob(".local/share/helm/plugins/*"))


@pytest.mark.both_helms
def test_the_wheel_alone_is_enough(release, clone):
    ok(run(sys.executable, "-m", "build", "--wheel", "--outdir=dist", clone))
    shutil.rmtree(clone)
    ok(run(sys.executable, "-m", "venv", "my venv"))
    ok(run("my venv/bin/python", "-m", "pip", "install", *Path("dist").iterdir()))
    assert_upgrades(release, "my venv/bin/postrender")
    assert plugins() == []


@pytest.mark.parametrize("helm", [4], indirect=True)
@pytest.mark.parametrize("source", ["git", "archive"])
def test_the_plugin_gives_a_command_and_takes_it_away(release, clone, source):
    if source == "archive":
        ok(run("helm", "plugin", "package", "--sign=false", clone))
    place = next(Path.cwd().glob("*.tgz"), f"file://{clone}")
    ok(run("helm", "plugin", "install", "--verify=false", place))
    shutil.rmtree(clone)
    assert_upgrades(release, "helm", "postrender")
    ok(run("helm", "plugin", "uninstall", "postrender"))
    assert plugins() == []


@pytest.mark.parametrize("helm", [4], indirect=True)
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["Ctrl-C", "SIGTERM to Helm"]
)
def test_a_signal_under_the_plugins_command_ends_at_the_old_revision(release, clone, send, number):
    def interrupt_the_rollout(process):
        eventually(lambda: len(release.pods()) > len(release.ready_pods()) and release.revisions() == 2)
        send(process.pid, number)

    ok(run("helm", "plugin", "install", "--verify=false", f"file://{clone}"))
    upgrade = ("helm", "postrender", "upgrade", "rel", "chart", "--namespace", release.namespace)
    release.write(app("Deployment", {"app": "db"}))
    ok(run(*upgrade, "--install"))
    release.write(app("Deployment", {"app": "other"}, pod=never_ready()))
    result = run(*upgrade, "--recreate", "--atomic", "--timeout=10m", on_start=interrupt_the_rollout)
    assert result.returncode != 0 and "is back at revision 1" in result.stderr
    assert release.get("deployment/db")["spec"]["selector"]["matchLabels"] == {"app": "db"}
