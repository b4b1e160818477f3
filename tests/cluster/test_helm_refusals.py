"""What Helm itself would refuse is reported, and nothing is written ahead of it."""

import os
import shlex

import pytest
from support.commands import POSTRENDER, eventually, ok, run, text_of
from support.objects import configmap, container, crd, hook, obj, pod_spec, service, workload
from support.ways import blocked, follow, ways_in

RECREATE = ["--recreate"]
HEADLESS = service(clusterIP="None")
CLIENT_SIDE = "--server-side=false"
CONVERT = "--server-side=true"
only_helm_4 = pytest.mark.parametrize("helm", [4], indirect=True)


def stops_ahead_of_the_recreate(release, manifests, *flags):
    """Plain Helm has to refuse too, or the block would be a false one."""
    uid = release.uid("service/web")
    text = blocked(release, [HEADLESS, *manifests], *flags, args=RECREATE)
    assert release.uid("service/web") == uid
    assert release.upgrade([service(), *manifests], *flags, plain=True).returncode
    return text


@pytest.mark.both_helms
def test_incomplete_documents_and_bad_labels(release):
    ok(release.upgrade([service()]))
    no_kind = {"apiVersion": "v1", "metadata": {"name": "extra"}}
    no_name = configmap() | {"metadata": {"generateName": "extra-"}}
    assert "templates/all.yaml), since it has no kind" in stops_ahead_of_the_recreate(release, [no_kind])
    assert "has no metadata.name" in stops_ahead_of_the_recreate(release, [no_name])
    assert "keeps the label owner" in stops_ahead_of_the_recreate(release, [], "--labels=team=a,owner=b")
    assert "invalid label" in stops_ahead_of_the_recreate(release, [], "--labels=team=a b")
    assert release.postrender("plan", [service(), no_kind]).returncode == 1
    assert release.recreate([HEADLESS, no_kind]).returncode == 1
    empty = "---\n# a comment\n---\napiVersion: v1\nkind: List\nitems: []\n"
    ok(release.upgrade(text_of([HEADLESS]) + empty, "--labels=team=a", args=RECREATE))


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_helms_own_dry_run_finds_what_no_other_check_does(release):
    ok(release.upgrade([service()]))
    in_a_list = {"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "metadata": {"name": "extra"}}]}
    assert "Helm's own dry run of this upgrade fails" in stops_ahead_of_the_recreate(release, [in_a_list])


@pytest.mark.both_helms
def test_a_release_that_is_too_large_to_store(release):
    ok(release.upgrade([service()]))
    (release.chart / "stray.bin").write_bytes(os.urandom(810_000))
    assert "too large for Helm to store" in stops_ahead_of_the_recreate(release, [])
    plan = run(POSTRENDER, "plan", "rel", release.chart, "-n", release.namespace)
    assert (plan.returncode, "too large for Helm to store" in plan.stdout) == (1, True), plan.stderr
    (release.chart / "stray.bin").write_bytes(os.urandom(740_000))
    ok(release.upgrade([HEADLESS], args=RECREATE))


def test_a_stored_kind_that_the_cluster_no_longer_has(release):
    definition = crd(f"{release.namespace}.test", "Rule")
    rules = f"/apis/{release.namespace}.test/v1"
    release.cluster.apply(definition)
    ok(release.upgrade([service(), obj(f"{release.namespace}.test/v1", "Rule", "strict")]))
    ok(release.kubectl("delete", "crd", definition["metadata"]["name"]))
    eventually(lambda: release.kubectl("get", "--raw", rules).returncode)
    assert release.postrender("plan", [service()]).returncode == 1
    text = stops_ahead_of_the_recreate(release, [])
    assert "the stored release has Rule/strict" in text
    with open("CRD.yaml", "w") as file:
        file.write(text_of([definition]))
    ok(run(*shlex.split(ways_in(text)[0])))
    eventually(lambda: release.kubectl("get", "--raw", rules).returncode == 0)
    ok(release.upgrade([HEADLESS], args=RECREATE))


@only_helm_4
@pytest.mark.parametrize(("method", "flag"), [(CLIENT_SIDE, "--force-conflicts"), (CONVERT, "--force-replace")])
@pytest.mark.parametrize("way", [0, 1])
def test_flags_that_cannot_go_together_and_each_way_past_them(release, method, flag, way):
    ok(release.upgrade([configmap()], method))
    changed = [configmap(data={"a": "2"})]
    text = blocked(release, changed, flag)
    assert f"Helm refuses {flag}" in text
    assert release.upgrade(changed, flag, plain=True).returncode
    follow(release, ways_in(text)[way], changed, flag)


@only_helm_4
def test_a_conversion_that_meets_a_conflict_or_an_unknown_field(release):
    ok(release.upgrade([service(), configmap()], CLIENT_SIDE))
    misplaced = workload(replicas=0, pod=pod_spec(container(securityContext={"fsGroup": 1})))
    assert "server-side apply refuses it" in stops_ahead_of_the_recreate(release, [misplaced], CONVERT)
    release.patch("configmap/settings", {"data": {"a": "edited"}})
    text = stops_ahead_of_the_recreate(release, [configmap()], CONVERT)
    assert 'data.a: conflict with "kubectl-patch"' in text
    follow(release, f"--recreate {ways_in(text)[0]}", [HEADLESS, configmap()], CONVERT)
    assert release.get("configmap/settings")["data"] == {"a": "1"}


@only_helm_4
def test_a_failed_conversion_can_be_tried_again(release):
    ok(release.upgrade([configmap()], CLIENT_SIDE))
    changed = configmap(data={"a": "2"})
    assert release.upgrade([changed, configmap("Bad_Name", annotations=hook("pre-upgrade"))], CONVERT).returncode
    assert release.revisions() == 2
    ok(release.upgrade([changed]))
    assert release.get("configmap/settings")["data"] == {"a": "2"}
