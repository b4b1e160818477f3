"""`--profile auto`, on Node objects in a real API server."""

import json
import re

import pytest
from support.commands import load, ok, postrender
from support.controlplane import control_plane
from support.hostpaths import CONTAINERD, FLEX, K3S_SOCKET, KUBELET, SHIM, mounting, with_config
from support.objects import configmap, workload
from support.release import Release

from postrender.filters.hostpaths.auto import SIGNS

AUTO, CRIO = "--profile=auto", "/var/run/crio/crio.sock"


def node(kubelet="v1.34.1", runtime="containerd://2.1.4", image="Ubuntu 24.04.3 LTS", labels=None, provider=""):
    info = {"kubeletVersion": kubelet, "containerRuntimeVersion": runtime, "osImage": image}
    labels = {"kubernetes.io/os": "linux"} | (labels or {})
    return {"metadata": {"labels": labels}, "spec": {"providerID": provider}, "status": {"nodeInfo": info}}


K3S = node("v1.34.1+k3s1", "containerd://2.1.4-k3s1", labels={"pool": "edge", "cores": "2"})
WITH_CRIO = node(runtime="cri-o://1.34.0", labels={"pool": "core", "cores": "16"})
GCE = "gce://project/europe-west1-b/one"
RHCOS = "Red Hat Enterprise Linux CoreOS 9.6 (Plow)"
# A node, the profiles that it proves, and where a path goes on it.
PLATFORMS = {
    "containerd": (node(), "containerd", SHIM, CONTAINERD),
    "cri-o": (WITH_CRIO, "cri-o", SHIM, CRIO),
    "cri-dockerd": (node(runtime="docker://28.1.1"), "cri-dockerd", SHIM, "/run/cri-dockerd.sock"),
    "dockershim": (node("v1.23.17", "docker://20.10.7"), "", SHIM, SHIM),
    "unknown runtime": (node(runtime="other://1.0"), "", SHIM, SHIM),
    "k3s": (K3S, "containerd k3s", SHIM, K3S_SOCKET),
    "k3s on Docker": (
        node("v1.34.1+k3s1", "docker://28.1.1"),
        "cri-dockerd k3s",
        SHIM,
        "/run/k3s/cri-dockerd/cri-dockerd.sock",
    ),
    "k3s on another containerd": (node("v1.34.1+k3s1"), "containerd k3s", SHIM, CONTAINERD),
    "rke2": (
        node("v1.34.1+rke2r1", "containerd://2.1.4-k3s2"),
        "containerd rke2",
        "/var/lib/containerd",
        "/var/lib/rancher/rke2/agent/containerd",
    ),
    "k0s": (node("v1.34.1+k0s"), "containerd k0s", SHIM, "/run/k0s/containerd.sock"),
    "k0s on Docker": (node("v1.34.1+k0s", "docker://28.1.1"), "cri-dockerd k0s", CONTAINERD, CONTAINERD),
    "microk8s": (
        node(labels={"microk8s.io/cluster": "true"}),
        "containerd microk8s",
        KUBELET,
        "/var/snap/microk8s/common" + KUBELET,
    ),
    "gke": (node("v1.34.1-gke.1000", provider=GCE), "containerd gke", "/opt/cni/bin", "/home/kubernetes/bin"),
    "gke by label": (
        node(labels={"cloud.google.com/gke-nodepool": "a"}),
        "containerd gke",
        FLEX,
        "/home/kubernetes/flexvolume",
    ),
    "gke's version elsewhere": (node("v1.34.1-gke.1000", provider="vsphere://1"), "containerd", FLEX, FLEX),
    "gke's image alone": (node(image="Container-Optimized OS from Google", provider=GCE), "containerd", FLEX, FLEX),
    "openshift": (
        node(runtime="cri-o://1.34.0", labels={"node.openshift.io/os_id": "rhel"}),
        "cri-o openshift",
        "/opt/cni/bin",
        "/var/lib/cni/bin",
    ),
    "openshift by image": (node(runtime="cri-o://1.34.0", image=RHCOS), "cri-o openshift", SHIM, CRIO),
    "bottlerocket": (
        node(image="Bottlerocket OS 1.32.0 (aws-k8s-1.31)"),
        "containerd bottlerocket",
        FLEX,
        KUBELET + "/plugins/volume/exec",
    ),
    "talos": (node(image="Talos (v1.11.0)"), "containerd talos", SHIM, CONTAINERD),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, _own_home):
    """A server of its own: on the shared one, other tests' DaemonSets would get pods for these nodes."""
    with control_plane(tmp_path_factory.mktemp("nodes"), controllers=False) as running:
        yield running


@pytest.fixture
def nodes(cluster):
    def replace(**by_name):
        cluster.request("DELETE", "/api/v1/nodes")
        for name, each in by_name.items():
            cluster.request("POST", "/api/v1/nodes", each | {"metadata": each["metadata"] | {"name": name}})

    return replace


@pytest.fixture
def auto(cluster, tmp_path, monkeypatch):
    """Runs the filter without Helm around it."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    where = ("--release=rel", f"--namespace={Release(cluster, tmp_path).namespace}")
    return lambda chart, *args, **options: postrender(chart, *args, AUTO, *where, **options)


def agent(path, **placement):
    return [workload("DaemonSet", pod=mounting(path) | placement)]


def host_path(daemonset):
    return daemonset["spec"]["template"]["spec"]["volumes"][0]["hostPath"]["path"]


def requiring(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return {"affinity": {"nodeAffinity": required}}


def term(key, operator, *values, of="matchExpressions"):
    return {of: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_platform_is_known_by_its_signs(nodes, auto, platform):
    reporting, profiles, path, expected = PLATFORMS[platform]
    nodes(one=reporting)
    result = ok(auto(agent(path)))
    assert host_path(load(result.stdout)[0]) == expected
    assert re.findall(r"(?:picks|\) and) ([\w-]+) \(", result.stderr) == profiles.split()


def test_every_sign_has_a_platform_here():
    tested = {name for _, profiles, _, _ in PLATFORMS.values() for name in profiles.split()}
    assert tested == {sign.profile for sign in SIGNS}


def test_helm_follows_the_nodes_from_install_on_and_stops_when_they_disagree(nodes, release):
    nodes(a=K3S, b=K3S)
    release.write(agent(SHIM))
    result = ok(
        release.helm("install", "rel", release.chart, "--post-renderer=postrender", f"--post-renderer-args={AUTO}")
    )
    assert "picks containerd (runtime containerd://2.1.4-k3s1) and k3s (kubelet v1.34.1+k3s1) for a, b" in result.stderr
    assert host_path(release.get("daemonset/web")) == K3S_SOCKET
    ok(release.upgrade(agent(SHIM), args=[AUTO]))
    nodes(a=K3S, b=WITH_CRIO)
    result = release.upgrade(agent(SHIM), args=[AUTO])
    assert result.returncode and f"{K3S_SOCKET} on a (containerd, k3s); {CRIO} on b (cri-o)" in result.stderr
    assert (release.revisions(), host_path(release.get("daemonset/web"))) == (2, K3S_SOCKET)
    ok(release.upgrade(agent(SHIM)))
    assert host_path(release.get("daemonset/web")) == K3S_SOCKET
    nodes(a=node())
    ok(release.upgrade(agent(SHIM), args=[AUTO]))
    assert host_path(release.get("daemonset/web")) == CONTAINERD


def test_in_a_mixed_cluster_each_workload_remembers_its_own_picks(nodes, auto):
    nodes(a=K3S, b=node(labels={"pool": "core"}))
    chart = [
        workload("DaemonSet", name=pool, pod=mounting(CONTAINERD) | {"nodeSelector": {"pool": pool}})
        for pool in ("edge", "core")
    ]
    first = load(ok(auto(chart)).stdout)
    assert list(map(host_path, first)) == [K3S_SOCKET, CONTAINERD]
    assert load(ok(postrender(chart, previous=first)).stdout) == first


@pytest.mark.parametrize(
    ("placement", "expected"),
    [
        ({"nodeSelector": {"pool": "edge"}}, K3S_SOCKET),
        ({"nodeName": "b"}, CRIO),
        (requiring(term("pool", "NotIn", "edge")), CRIO),
        (requiring(term("cores", "Lt", "4")), K3S_SOCKET),
        (requiring(term("metadata.name", "In", "b", of="matchFields")), CRIO),
        ({"nodeSelector": {"kubernetes.io/os": "windows"}}, SHIM),
        ({}, None),
        (requiring(term("pool", "In", "edge"), term("pool", "In", "core")), None),
        ({"nodeSelector": {"pool": "scaled-to-zero"}}, None),
        ({"nodeSelector": ["nonsense"], "affinity": 7}, None),
    ],
)
def test_in_a_mixed_cluster_a_workload_is_judged_by_its_own_nodes(nodes, auto, placement, expected):
    nodes(a=K3S, b=WITH_CRIO)
    result = auto(agent(SHIM, **placement))
    assert [host_path(each) for each in load(result.stdout)] == ([expected] if expected else [])
    assert result.returncode == (0 if expected else 1)


def test_different_nodes_stop_nothing_where_they_agree_on_the_path(nodes, auto):
    windows = node(runtime="other://1", labels={"kubernetes.io/os": "windows"})
    nodes(a=node(), b=PLATFORMS["bottlerocket"][0], c=windows, virtual=node(runtime=""))
    assert host_path(load(ok(auto(agent(SHIM))).stdout)[0]) == CONTAINERD


def test_the_rule_that_a_block_shows_gets_past_it(nodes, auto):
    nodes(a=K3S, b=node())
    chart = [workload(pod=mounting("/run/containerd", args=["/mnt/containerd.sock"]))]
    found = json.loads(auto(chart, "plan", "--output=json").stdout)["findings"]
    (block,) = (each for each in found if each["type"] == "block")
    assert load(ok(auto(chart, config=block["ways"][0])).stdout) == chart


def test_nodes_that_disagree_about_a_path_in_text_block_and_are_named(nodes, auto):
    nodes(a=K3S, b=WITH_CRIO)
    result = auto([configmap(data={"conf": "/host" + SHIM}), with_config(mounting("/", "/host"))])
    assert (result.returncode, result.stdout) == (1, "")
    assert f"/host{K3S_SOCKET} on a (containerd, k3s); /host/run/crio/crio.sock on b (cri-o)" in result.stderr


def test_flannel_is_suggested_and_never_picked(nodes, auto):
    nodes(a=K3S)
    chart = agent("/etc/cni/net.d")
    result = ok(auto(chart))
    assert load(result.stdout) == chart and "add --profile=k3s-flannel" in result.stderr
    result = ok(auto(chart, "--profile=k3s-flannel"))
    assert host_path(load(result.stdout)[0]).startswith("/var/lib/rancher/") and "add --profile" not in result.stderr


def test_a_named_profile_that_the_nodes_contradict_is_an_error(nodes, auto):
    nodes(a=K3S)
    result = auto(agent(SHIM), "--profile=cri-o")
    assert (result.returncode, result.stdout) == (2, "")
    assert "cri-o and containerd disagree" in result.stderr


def test_a_cluster_with_no_nodes_blocks_only_paths_that_depend_on_them(nodes, auto):
    nodes()
    ok(auto(agent("/var/log")))
    result = auto(agent(SHIM))
    assert result.returncode == 1 and "no Linux node reports its runtime" in result.stderr


def test_it_stops_without_the_right_to_list_nodes(nodes, release):
    nodes(a=K3S)
    ok(release.kubectl("create", "role", "ci", "--verb=*", "--resource=secrets,daemonsets"))
    ok(release.kubectl("create", "rolebinding", "ci", "--role=ci", "--user=ci"))
    result = release.upgrade(agent(SHIM), "--kube-as-user=ci", args=[AUTO])
    assert result.returncode and "--profile auto needs to list the nodes" in result.stderr
    assert release.names("daemonsets") == []


def test_helm_template_reads_the_nodes_only_if_helm_itself_reaches_the_cluster(nodes, release):
    nodes(a=K3S)
    release.write(agent(SHIM))
    words = ("template", "rel", release.chart, "--post-renderer=postrender", f"--post-renderer-args={AUTO}")
    result = release.helm(*words)
    assert result.returncode and "no cluster is in view" in result.stderr
    assert host_path(load(ok(release.helm(*words, "--dry-run=server")).stdout)[0]) == K3S_SOCKET
