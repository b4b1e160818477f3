"""What postrender does otherwise under the oldest Helms that it supports."""

import os

import pytest
from support.commands import TOOLS, ok, run
from support.objects import configmap, crd, obj
from support.ways import ways_in

pytestmark = pytest.mark.long


@pytest.fixture
def oldest(helm):
    """The environment in which `helm` is the oldest of its major version."""
    return {"PATH": f"{TOOLS}/helm{helm}-oldest/bin{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_early_helm_4_is_stopped_before_it_deletes_an_object_whose_api_version_changes(release, oldest):
    group = f"{release.namespace}.example.test"
    definition = crd(group, "Limit")
    versions = definition["spec"]["versions"]
    versions += [versions[0] | {"name": name, "storage": False} for name in ("v2", "v3")]
    release.cluster.apply(definition)

    def upgrade(version, env=None):
        return release.upgrade([obj(f"{group}/{version}", "Limit", "main", spec={"a": "1"})], env=env)

    ok(upgrade("v1", oldest))
    uid = release.uid(f"limits.{group}/main")
    ok(upgrade("v2"))
    result = upgrade("v3", oldest)
    assert (result.returncode, release.revisions()) == (1, 2) and "Helm 4.1.1 or newer" in result.stderr
    (command,) = ways_in(result.stderr)
    ok(run("sh", "-c", command))
    ok(upgrade("v3", oldest))
    assert release.uid(f"limits.{group}/main") == uid


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_helm_that_cannot_take_an_object_over_gets_a_command_that_does(release, oldest):
    ok(release.upgrade([configmap()], env=oldest))
    ok(release.kubectl("create", "configmap", "other"))
    chart = [configmap(), configmap("other")]
    assert ways_in(release.upgrade(chart).stderr) == ["--take-ownership"]
    (command,) = ways_in(release.upgrade(chart, env=oldest).stderr)
    ok(run("sh", "-c", command))
    ok(release.upgrade(chart, env=oldest))
