"""A moved host path stays moved when its profile or rule is left out."""

import pytest
from support.commands import load, text_of
from support.hostpaths import (
    CONTAINERD,
    HTPASSWD,
    K0S,
    K0S_SOCKET,
    K3S_SOCKET,
    KUBELET,
    RECORD,
    SHIM,
    host,
    mounting,
    with_config,
    without_records,
)
from support.objects import configmap, hook, job, pod_spec, workload

from postrender.config.load import Config
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.hostpaths.rewrite import rewrite_host_paths
from postrender.helm.revisions import Baseline, Revisions
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.problems import Problem


def upgrade(chart, options="", rules=(), deployed=None, failed=(), found=None):
    """The chart's objects after the host path filter. `options` are the names of profiles."""
    stream = Stream(text_of(chart))
    old = None if deployed is None else Stream(text_of(deployed))
    baseline = Baseline("shop", deployed=old, failed=tuple(Stream(text_of(each)) for each in failed))
    config = Config({"hostPaths": list(rules)}, options.split())
    revisions = Revisions(baseline, stream)
    said = rewrite_host_paths(stream, Context(config, Options(), baseline, revisions))
    if found is not None:
        found += said
    return load("".join(stream.render()))


def agent(*paths, name="web"):
    return workload(name=name, pod=pod_spec(volumes=[host(f"v{n}", path) for n, path in enumerate(paths)]))


def paths(objects):
    return [v["hostPath"]["path"] for each in objects for v in each["spec"]["template"]["spec"]["volumes"]]


def rule(source, target, match="exact"):
    return {"from": source, "to": target, "match": match}


CSI = mounting(KUBELET, KUBELET, [f"--kubelet-registration-path={KUBELET}/a.sock"], mountPropagation="Bidirectional")
MOVES = {
    "volume": ([agent(CONTAINERD)], "k3s"),
    "two profiles": ([agent(SHIM)], "containerd k0s"),
    "three profiles": ([agent(SHIM, "/var/run/netns", "/opt/cni/bin")], "containerd systemd gke"),
    "mount and argument": ([workload(pod=CSI)], "k0s"),
    "a path that stays": ([agent(KUBELET + "/pods", KUBELET + "/device-plugins")], "microk8s"),
    "volume and argument": ([workload(pod=mounting(SHIM, args=[f"--kubelet-root-dir={KUBELET}"]))], "cri-o k0s"),
    "subPath": ([workload(pod=mounting("/run", subPath="dockershim.sock"))], "cri-dockerd"),
    "argument": ([workload(pod=mounting("/", "/host", ["/host" + CONTAINERD]))], "k0s"),
    "prefixed variable": ([workload(pod=mounting("/", "/host", env={"SOCKET": CONTAINERD}))], "k0s"),
    "also in a list": ([workload(pod=mounting(CONTAINERD, "/host" + CONTAINERD, [CONTAINERD, K3S_SOCKET]))], "k3s"),
    "config": ([configmap(data={"a": f"socket: /host{CONTAINERD}"}), with_config(mounting("/", "/host"))], "k3s"),
}
OTHER_MOVES = {
    "alias": ([agent("/var/run/netns")], "systemd"),
    "no volume": ([workload(pod=mounting("/srv", args=[f"--kubelet-root-dir={KUBELET}"]) | {"volumes": []})], "k0s"),
    "hook": ([job(pod=mounting(CONTAINERD), annotations=hook("pre-upgrade"))], "k3s"),
}


@pytest.mark.parametrize("case", MOVES | OTHER_MOVES)
def test_leaving_the_profiles_out_changes_nothing_until_none_is_given(case):
    chart, profiles = (MOVES | OTHER_MOVES)[case]
    first = upgrade(chart, profiles)
    assert without_records(first) != chart
    for options in ("", profiles, *profiles.split()):
        assert upgrade(chart, options, deployed=first) == first
    forgotten = upgrade(chart, "none", deployed=first)
    assert without_records(forgotten) == chart
    assert upgrade(chart, deployed=forgotten) == forgotten


def stops(chart, deployed, options=""):
    """The options that each problem offers."""
    found = []
    upgrade(chart, options, deployed=deployed, found=found)
    return [[fix.words for fix in each.fixes] for each in found if isinstance(each, Problem)]


@pytest.mark.parametrize("case", MOVES)
def test_a_move_with_no_record_stops_the_upgrade_until_an_offered_profile_or_none_is_given(case):
    chart, profiles = MOVES[case]
    deployed = without_records(upgrade(chart, profiles))
    given = ""
    assert stops(chart, deployed)[0][-1] == "--profile=none"
    while offered := stops(chart, deployed, given):
        assert len(given.split()) < 3
        given += " " + offered[0][0].replace("--profile=", "")
    assert stops(chart, deployed, profiles) == stops(chart, deployed, "none") == []
    assert without_records(upgrade(chart, profiles, deployed=deployed)) == deployed
    assert upgrade(chart, "none", deployed=deployed) == chart


def test_every_profile_that_explains_a_deployed_path_is_offered():
    assert stops([agent(CONTAINERD)], [agent(K3S_SOCKET)]) == [["--profile=k3s", "--profile=rke2", "--profile=none"]]


@pytest.mark.parametrize(
    ("deployed", "chart"),
    [
        (["/srv/old"], [CONTAINERD]),
        ([K3S_SOCKET], ["/srv/new"]),
        (["/run/netns"], ["/var/run/netns"]),
    ],
    ids=["no profile's target", "no profile's source", "only an alias"],
)
def test_a_change_that_no_profile_explains_goes_through(deployed, chart):
    assert paths(upgrade([agent(*chart)], deployed=[agent(*deployed)])) == chart
    assert stops([agent(*chart)], [agent(*deployed)]) == []


def test_an_empty_record_says_that_the_deployed_paths_were_the_charts_own():
    deployed = agent(K3S_SOCKET)
    deployed["metadata"]["annotations"] = {RECORD: '{"version":1}'}
    assert stops([agent(CONTAINERD)], [deployed]) == []


def test_a_typed_none_wins_over_the_profiles_of_the_file():
    assert Config({"profiles": ["k3s", "auto"]}, ["none", "gke"]).profiles == ["gke"]
    assert not Config({"profiles": ["auto"]}, ["none"]).picks_profiles


def test_a_chart_that_changes_a_moved_path_wins():
    first = upgrade([agent(CONTAINERD)], "k3s")
    assert upgrade([agent("/srv/cri.sock")], deployed=first) == [agent("/srv/cri.sock")]


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ("containerd k0s", "k3s", [K3S_SOCKET, KUBELET]),
        ("containerd k3s", "k0s", [K0S_SOCKET, K0S]),
        ("containerd k0s", "cri-o", ["/var/run/crio/crio.sock", K0S]),
        ("containerd", "k0s", [K0S_SOCKET, K0S]),
        ("containerd k0s", "none containerd", [CONTAINERD, KUBELET]),
    ],
)
def test_a_given_profile_replaces_only_those_that_it_disagrees_with(before, now, expected):
    chart = [agent(SHIM, KUBELET)]
    second = upgrade(chart, now, deployed=upgrade(chart, before))
    assert paths(second) == expected
    assert upgrade(chart, deployed=second) == second


@pytest.mark.parametrize(
    ("options", "rules", "expected"),
    [
        ("", [], ["/new/a", "/two"]),
        ("k3s", [], ["/new/a", "/two"]),
        ("", [rule("/old/a", "/other")], ["/other", "/two"]),
        ("", [rule("/old", "/other", "prefix")], ["/other/a", "/two"]),
        ("", [rule("/one", "/one")], ["/new/a", "/one"]),
        ("none", [rule("/one", "/two")], ["/old/a", "/two"]),
    ],
)
def test_an_own_rule_is_remembered_until_another_replaces_it(options, rules, expected):
    chart = [agent("/old/a", "/one")]
    first = upgrade(chart, rules=[rule("/old/a", "/new/a"), rule("/one", "/two")])
    second = upgrade(chart, options, rules, deployed=first)
    assert paths(second) == expected
    assert upgrade(chart, deployed=second) == second


def test_a_rule_that_stops_a_default_move_is_remembered():
    first = upgrade([agent(HTPASSWD)], rules=[rule(HTPASSWD, HTPASSWD)])
    assert paths(upgrade([agent(HTPASSWD)], deployed=first)) == [HTPASSWD]


def test_a_new_workload_and_a_new_volume_get_the_releases_rules():
    first = upgrade([agent(CONTAINERD), agent("/srv", name="old")], "k0s")
    assert first[1] == agent("/srv", name="old")
    chart = [agent(KUBELET, name="old"), agent(CONTAINERD, name="new")]
    assert paths(upgrade(chart, deployed=first)) == [K0S, K0S_SOCKET]


@pytest.mark.parametrize(
    ("deployed", "failed", "expected"),
    [("k3s", [""], K3S_SOCKET), ("", ["", "k3s"], K3S_SOCKET), ("k3s", ["k0s"], K0S_SOCKET)],
)
def test_the_newest_revision_with_a_record_counts_even_if_it_failed(deployed, failed, expected):
    chart = [agent(CONTAINERD)]
    result = upgrade(chart, deployed=upgrade(chart, deployed), failed=[upgrade(chart, each) for each in failed])
    assert paths(result) == [expected]


def recorded(text):
    deployed = agent("/new")
    deployed["metadata"]["annotations"] = {RECORD: text}
    return [deployed]


def test_a_record_of_version_1_is_read():
    text = (
        '{"version":1,"later":true,"hostPaths":[{"from":"/old","to":"/new","match":"prefix"}],'
        '"profiles":[{"name":"gone","auto":true,"shared":false,"hostPaths":[{"from":"/a","to":"/b"}]}]}'
    )
    chart = [agent("/old/x", "/a"), agent("/old/x", "/a", name="on-other-nodes")]
    assert paths(upgrade(chart, deployed=recorded(text))) == ["/new/x", "/b", "/new/x", "/a"]


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"version":2}', '{"version":1,"hostPaths":[{"to":3}]}', '{"version":1,"profiles":[7]}']
)
def test_a_record_that_cannot_be_read_stops_the_run_and_none_gets_past_it(text):
    with pytest.raises(Error, match="--profile=none"):
        upgrade([agent("/old")], deployed=recorded(text))
    assert paths(upgrade([agent("/old")], "none", deployed=recorded(text))) == ["/old"]
