"""Each way to install runs an upgrade, outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import TOOLS, checksums, ok, run
from support.installing import clone_into
from support.objects import configmap, reading, workload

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
