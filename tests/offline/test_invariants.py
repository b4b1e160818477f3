"""The release that results: its traffic, its data, what its pods need, and its downtime."""

from types import SimpleNamespace

import pytest
from support.commands import findings, rendered, text_of
from support.deciding import scene
from support.objects import (
    claim,
    claim_template,
    configmap,
    container,
    hook,
    obj,
    pod_spec,
    reading,
    reading_secret,
    secret,
    service,
    workload,
)

from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.answers import Immutable, Unconfirmed
from postrender.upgrade.hold import keep_needed_config
from postrender.upgrade.invariants.data import check_data
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.model import Review


def names(manifests):
    return [each["metadata"]["name"] for each in manifests]


def optional(reference, name):
    return pod_spec(container(envFrom=[{reference: {"name": name, "optional": True}}]))


def on_delete(pod=None):
    return workload("StatefulSet", pod=pod, updateStrategy={"type": "OnDelete"})


ACCOUNT = obj("v1", "ServiceAccount", "runner")
EXTERNAL = obj("external-secrets.io/v1", "ExternalSecret", "vault", spec={"target": {"name": "login"}})
CERTIFICATE = obj("cert-manager.io/v1", "Certificate", "login", spec={"secretName": "tls", "commonName": "login"})
PUSHED = obj("external-secrets.io/v1", "PushSecret", "login", spec={"selector": {"secret": {"name": "login"}}})
READER = workload(pod=reading_secret())
NEEDS = {
    # What the chart drops, the reader before and after, and whether the object stays.
    "a Secret that is still read": (secret(), workload(pod=reading_secret()), [workload(pod=reading_secret())], True),
    "an optional Secret": (secret(), *(2 * [workload(pod=optional("secretRef", "login"))]), True),
    "an optional ConfigMap": (configmap(), *(2 * [workload(pod=optional("configMapRef", "settings"))]), False),
    "an account": (ACCOUNT, *(2 * [workload(pod=pod_spec(serviceAccountName="runner"))]), True),
    "its reader goes too": (configmap(), workload(pod=reading()), [], False),
    "its reader rolls": (configmap(), workload(pod=reading()), workload(), False),
    "its reader does not roll": (configmap(), on_delete(reading()), on_delete(), True),
    "an operator takes over": (secret(), READER, [READER, EXTERNAL], False),
    "an operator makes another": (secret(), READER, [READER, CERTIFICATE], True),
    "an operator only reads it": (secret(), READER, [READER, PUSHED], True),
}


@pytest.mark.parametrize(("dropped", "before", "after", "stays"), NEEDS.values(), ids=NEEDS)
def test_what_pods_need_stays_in_the_manifest(dropped, before, after, stays):
    chart = [service(), *(after if isinstance(after, list) else [after])]
    previous = rendered([service(), dropped, before])
    result = rendered(chart, previous=previous)
    assert names(result) == names(chart + [dropped] * stays)
    assert rendered(chart, previous=result) == result
    assert names(rendered(chart, f"--allow-delete={dropped['kind']}/*", previous=previous)) == names(chart)


def test_a_kept_secret_has_its_live_values_and_gains_no_data_field():
    old = secret(data={"user": "ops", "password": "first", "removed": "x", "binary": "x"})
    live = obj("v1", "Secret", "login", data={"user": "b3Bz", "password": "bmV3", "binary": "/w==", "own": "eA=="})
    stream, context = scene([old, READER], [READER], is_live=True, others=[live])
    (hold,) = keep_needed_config(ResultingRelease(Review(stream, context._replace(hooks=None))))
    assert "data" not in hold.resource.data
    assert hold.resource.data["stringData"] == {"user": "ops", "password": "new"}


def test_the_old_version_of_renamed_config_stays_until_a_change_after_no_pod_needs_it():
    def chart(value, reader):
        return [reader, configmap(data={"a": value}, immutable=True)]

    first = rendered(chart("2", on_delete(reading())), previous=chart("1", on_delete(reading())))
    assert [(each["metadata"]["name"] == "settings", each["data"]) for each in first[1:]] == [
        (False, {"a": "2"}),
        (True, {"a": "1"}),
    ]
    assert rendered(chart("2", on_delete(reading())), previous=first) == first
    rolling = chart("2", workload("StatefulSet", pod=reading()))
    assert names(rendered(rolling, previous=first)) == names(first)[:2]


@pytest.mark.parametrize("event", ["pre-upgrade", "", "pre-upgrade,crd-install"])
def test_config_that_becomes_a_hook_stays_with_the_content_that_helm_gives_it(event):
    reader = workload(pod=reading())
    new = configmap(data={"a": "2"}, annotations=hook(event))
    kept = rendered([reader, new], previous=[reader, configmap()])[2]
    assert kept["metadata"]["annotations"] == {"postrender/kept": "true"}
    assert kept["data"] == {"a": "2" if event == "pre-upgrade" else "1"}


def told(old, new):
    return sorted(
        each["type"] for each in findings(new, previous=rendered(old)) if each["type"] in ("downtime", "warning")
    )


def rolling_update(**limits):
    return {"strategy": {"rollingUpdate": limits}}


DOWNTIME = {
    "Recreate": ("Deployment", {"replicas": 3, "strategy": {"type": "Recreate"}}, True),
    "one pod that surges": ("Deployment", {}, False),
    "one pod that cannot surge": ("Deployment", rolling_update(maxSurge=0), True),
    "all may be unavailable": ("Deployment", {"replicas": 3, **rolling_update(maxUnavailable="100%")}, True),
    "one may be unavailable": ("Deployment", {"replicas": 3, **rolling_update(maxUnavailable=1)}, False),
    "one pod of a StatefulSet": ("StatefulSet", {}, True),
    "two pods of a StatefulSet": ("StatefulSet", {"replicas": 2}, False),
}


@pytest.mark.parametrize(("kind", "spec", "is_down"), DOWNTIME.values(), ids=DOWNTIME)
def test_downtime_is_in_the_plan_and_is_a_warning_if_only_a_checksum_causes_it(kind, spec, is_down):
    def chart(value="1", image="app:1"):
        return [configmap(data={"a": value}), workload(kind, pod=reading(image=image), **spec), service()]

    assert told(chart(), chart(image="app:2")) == ["downtime"] * is_down
    assert told(chart(), chart(value="2")) == ["downtime", "warning"] * is_down
    assert told(chart()[:2], chart(value="2")[:2]) == []


TRAFFIC = {
    "the workload gets another name": ([workload(name="server", labels={"app": "web"}), service()], ["warning"]),
    "both get another name": (
        [workload(name="server", labels={"app": "web"}), service("server", selector={"app": "web"})],
        ["warning"],
    ),
    "a second Service": ([workload(), service(), service("b", selector={"app": "web"})], []),
    "it is scaled to nothing": ([workload(replicas=0), service()], ["downtime"]),
    "both go": ([configmap()], []),
    "the Service goes to a new workload": (
        [workload(), workload(name="green"), service(selector={"app": "green"})],
        ["warning"],
    ),
    "a new workload with a new Service": ([workload(), service(), workload(name="b"), service("b")], []),
}


@pytest.mark.parametrize(("new", "expected"), TRAFFIC.values(), ids=TRAFFIC)
def test_a_gap_that_the_chart_chooses_is_told_and_stops_nothing(new, expected):
    assert told([workload(), service()], new) == expected


def bound(name, *owners):
    made = claim(name) | {"status": {"phase": "Bound"}}
    return owned(made, *owners)


def owned(made, *owners):
    references = [{key: each[key] for key in ("apiVersion", "kind")} | each["metadata"] for each in owners]
    return made | {"metadata": made["metadata"] | {"ownerReferences": references}}


def database(name="db", image="postgres:1", **template):
    claims = [claim_template() | template]
    return workload("StatefulSet", name, pod_spec(container(image=image)), volumeClaimTemplates=claims)


def moved(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "other"}}


def mounting(name):
    return workload(pod=pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}]))


CLUSTER, OTHER = (obj("example.com/v1", "Cluster", name) for name in "ab")
KEPT_CLAIM = obj("v1", "PersistentVolumeClaim", "old", {"helm.sh/resource-policy": "keep"})
POD = obj("v1", "Pod", "once", spec=pod_spec())
DATA = {
    # The release before and after, the other live objects, and the object that stops the upgrade.
    "its owner goes": ([CLUSTER], [], [bound("x", CLUSTER)], "Cluster/a"),
    "the owner of its owner goes": ([CLUSTER], [], [owned(database(), CLUSTER), bound("x", database())], "Cluster/a"),
    "another owner stays": ([CLUSTER, OTHER], [OTHER], [bound("x", CLUSTER, OTHER)], None),
    "it is a pod's scratch space": ([POD], [], [bound("x", POD)], None),
    "it is not bound": ([CLUSTER], [], [bound("x", CLUSTER) | {"status": {"phase": "Pending"}}], None),
    "a StatefulSet is renamed": (
        [database()],
        [database("main", "postgres:2")],
        [bound("data-db-0")],
        "StatefulSet/db",
    ),
    "it moves to another namespace": ([database()], [moved(database())], [bound("data-db-0")], "StatefulSet/db"),
    "its new claims exist": ([database()], [database("main")], [bound("data-db-0"), bound("data-main-0")], None),
    "they are filled": (
        [database()],
        [database("main", spec={"dataSource": {"name": "x"}})],
        [bound("data-db-0")],
        None,
    ),
    "another program comes": ([database()], [database("cache", "redis:1")], [bound("data-db-0")], None),
    "a kept claim is renamed": ([mounting("old"), KEPT_CLAIM], [mounting("new"), claim("new")], [], "Deployment/web"),
    "an existing claim is named": ([mounting("old"), KEPT_CLAIM], [mounting("new")], [bound("new")], None),
}


def with_claims(objects):
    claims = [each for each in objects if each["kind"] == "PersistentVolumeClaim"]
    return SimpleNamespace(list_of=lambda kind: list(map(Resource, claims)) if kind.namespace == "shop" else [])


def stops(review):
    return [each.resource.label for each in check_data(ResultingRelease(review))]


@pytest.mark.parametrize(("events", "stopped"), [("post-install,post-upgrade", ["Cluster/a"]), ("post-install", [])])
def test_a_custom_resource_with_claims_is_not_deleted_as_a_hook(events, stopped):
    as_hook = obj("example.com/v1", "Cluster", "a", hook(events))
    stream, context = scene([configmap()], [configmap(), as_hook], is_live=True, others=[CLUSTER])
    baseline = context.baseline._replace(latest=SimpleNamespace(hooks=Stream(text_of([as_hook]))))
    assert (
        stops(Review(stream, context._replace(baseline=baseline, cluster=with_claims([bound("x", CLUSTER)]))))
        == stopped
    )


def test_a_workload_that_is_recreated_does_not_start_on_an_empty_claim():
    stream, context = scene([mounting("old"), KEPT_CLAIM], [mounting("new"), claim("new")], is_live=True)
    review = Review(stream, context._replace(cluster=with_claims([KEPT_CLAIM])))
    web = stream.everything()[0]
    review.record(web).answer = Immutable(web, [], ["/spec/selector"], Unconfirmed.NO_SERVER)
    assert stops(review) == ["Deployment/web"]


@pytest.mark.parametrize(("old", "new", "others", "stopped"), DATA.values(), ids=DATA)
def test_no_bound_claim_goes_with_its_owner_or_is_left_for_an_empty_one(old, new, others, stopped):
    def problems(can_list):
        stream, context = scene(old, new, is_live=True, others=others)
        return stops(Review(stream, context._replace(cluster=with_claims(old + others) if can_list else None)))

    assert (problems(can_list=True), problems(can_list=False)) == ([stopped] * bool(stopped), [])
