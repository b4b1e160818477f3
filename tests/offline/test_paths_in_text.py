"""A path outside every mount may be the node's, the image's, or one that the program puts a folder before."""

import pytest
from support.commands import findings, load, ok, postrender, rendered
from support.hostpaths import (
    CONTAINERD,
    K0S,
    K0S_SOCKET,
    K3S_SOCKET,
    KUBELET,
    SHIM,
    mounting,
    moved,
    with_config,
    without_records,
)
from support.objects import configmap, workload

CNI, GKE_CNI = "/opt/cni/bin", "/home/kubernetes/bin"


def warnings(pod, profile):
    found = findings([workload(pod=pod)], f"--profile={profile}")
    return [finding for finding in found if finding["type"] == "warning"]


@pytest.mark.parametrize(
    ("path", "at", "profile", "new"),
    [
        (CONTAINERD, "/host" + CONTAINERD, "k0s", K0S_SOCKET),
        (CONTAINERD, "/mnt/root" + CONTAINERD, "k3s", K3S_SOCKET),
        ("/run/containerd", "/host/run/containerd/", "k3s", "/run/k3s/containerd"),
    ],
)
def test_a_path_stays_when_an_unchanged_mount_path_ends_with_it(path, at, profile, new):
    texts = {"args": ["--cri", CONTAINERD], "env": {"SOCKET": f"unix://{CONTAINERD}"}}
    result, notices = moved(mounting(path, at, **texts), profile)
    assert result == mounting(new, at, **texts)
    assert "warning" not in notices
    assert "args[1] (--cri)" in notices and "the program seems to open it as" in notices


def test_config_text_does_not_get_the_prefix_twice_either():
    config = configmap(data={"falco.yaml": f"sockets: [{CONTAINERD}]"})
    assert rendered([config, with_config(mounting(CONTAINERD, "/host" + CONTAINERD))], "--profile=k0s")[0] == config


@pytest.mark.parametrize(("path", "at"), [("/", "/host"), ("/run", "/host/run")])
def test_a_move_within_a_prefixed_mount_is_written_without_the_prefix(path, at):
    assert moved(mounting(path, at, [CONTAINERD]), "k0s")[0] == mounting(path, at, [K0S_SOCKET])


@pytest.mark.parametrize(
    "texts",
    [
        lambda bin: {"args": [f"nsenter --mount=/hostproc/1/ns/mnt {bin}/helper"]},
        lambda bin: {"args": ['cp x /mnt; nsenter -t 1 -m "${BIN_PATH}/helper"'], "env": {"BIN_PATH": bin}},
        lambda bin: {"args": ["chroot", "/host", f"{bin}/helper"]},
        lambda bin: {"args": [f"chroot /host {bin}/helper; ls {CNI}"]},
    ],
    ids=["nsenter", "variable", "no shell", "only that command"],
)
def test_a_path_that_is_run_on_the_node_moves_with_its_volume(texts):
    assert moved(mounting(CNI, **texts(CNI)), "gke")[0] == mounting(GKE_CNI, **texts(GKE_CNI))


@pytest.mark.parametrize(
    "script", ["nsenter -t 1 --net $BIN/helper", "cp x $BIN; nsenter -t 1 -m $BIN/helper", f"chroot /host x > {CNI}/x"]
)
def test_a_path_that_the_container_may_open_too_stays(script):
    texts = {"args": [script], "env": {"BIN": CNI}}
    assert moved(mounting(CNI, **texts), "gke")[0] == mounting(GKE_CNI, **texts)


def test_the_paths_that_cni_installers_write_for_the_node_move():
    def installer(folder):
        args = [f"--multus-kubeconfig-file-host={folder}/multus.d/multus.kubeconfig"]
        return mounting(folder, "/host/etc/cni/net.d", args, {"CNI_NET_DIR": folder})

    assert moved(installer("/etc/cni/net.d"), "k3s-flannel")[0] == installer("/var/lib/rancher/k3s/agent/etc/cni/net.d")


@pytest.mark.parametrize(("profile", "new"), [("k0s", K0S_SOCKET), ("k3s", K3S_SOCKET)])
def test_a_socket_that_the_container_never_saw_there_moves_with_its_volume(profile, new):
    def pod(socket):
        return mounting(socket, "/run/cri.sock", env={"NODE_SOCKET": socket})

    assert moved(pod(CONTAINERD), profile)[0] == pod(new)


@pytest.mark.parametrize(
    ("texts", "place"),
    [
        (lambda bin: {"env": {"HELPER_DIR": bin}}, "variable HELPER_DIR"),
        (lambda bin: {"env": {"PATH": f"/usr/bin:{bin}:/bin"}}, "variable PATH"),
        (lambda bin: {"args": ["-v", f"--helpers={bin}/"]}, "args[1] (--helpers)"),
    ],
)
def test_an_unsure_path_gets_a_true_reason_and_a_patch_that_works(texts, place):
    pod = mounting(CNI, "/drop", **texts(CNI))
    (warning,) = warnings(pod, "gke")
    assert warning["message"].startswith(f"container main, {place}: ")
    assert "the container sees at /drop" in warning["message"]
    result = ok(postrender([workload(pod=pod)], "--profile=gke", config=warning["ways"][0]))
    assert without_records(load(result.stdout)) == [workload(pod=mounting(GKE_CNI, "/drop", **texts(GKE_CNI)))]
    assert "warning" not in result.stderr


def test_the_patch_fails_rather_than_overwrite_another_argument():
    (warning,) = warnings(mounting(CNI, args=[CNI]), "gke")
    result = postrender([workload(pod=mounting(CNI, args=["-v", CNI]))], "--profile=gke", config=warning["ways"][0])
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize("text", [f"run --password=hunter2 {CNI}", f"{CNI} hunter2", f"--x={CNI},token=hunter2"])
def test_no_patch_is_shown_that_could_hold_a_password(text):
    notices = moved(mounting(CNI, args=[text]), "gke")[1]
    assert "patch /spec/template/spec/containers/0/args/0" in notices
    assert "hunter2" not in notices


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/", f"sees at /mnt{K0S}/pods"), (KUBELET, "sees at /mnt/pods"), ("/srv", "which no mount shows")],
)
def test_no_mount_shows_is_said_only_where_it_is_true(path, reason):
    (warning,) = (each for each in warnings(mounting(path, args=[KUBELET + "/pods"]), "k0s") if each["ways"])
    assert reason in warning["message"]


def test_a_file_that_leaves_its_mount_is_warned_of():
    (warning,) = warnings(mounting("/run/containerd", args=["/mnt/containerd.sock"]), "k0s")[1:]
    assert f"moves to {K0S_SOCKET} on the node" in warning["message"] and "mount that too" in warning["message"]


def test_a_variable_from_a_configmap_is_judged_by_its_use():
    pod = mounting("/srv", args=["chroot /host crictl -r $(SOCKET) ps"])
    source = {"configMapKeyRef": {"name": "settings", "key": "socket"}}
    pod["containers"][0]["env"] = [{"name": "SOCKET", "valueFrom": source}]
    result = rendered([configmap(data={"socket": SHIM}), workload(pod=pod)], "--profile=containerd")
    assert result[0]["data"] == {"socket": CONTAINERD}
