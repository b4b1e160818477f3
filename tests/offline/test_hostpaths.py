"""Host paths move where a rule is sure, and are warned of where it is not."""

import pytest
from support.commands import checksums, load, ok, postrender, rendered, text_of
from support.hostpaths import (
    CONTAINERD,
    FLEX,
    HTPASSWD,
    K0S,
    KUBELET,
    MOVED,
    SHIM,
    host,
    mount,
    mounting,
    moved,
    with_config,
)
from support.objects import configmap, container, hook, job, obj, pod_spec, secret, workload

from postrender.config.load import built_in


@pytest.mark.parametrize(
    ("path", "profiles", "expected"),
    [
        (HTPASSWD, [], MOVED),
        (HTPASSWD + ".bak", [], None),
        (HTPASSWD + "/x", [], None),
        (SHIM, [], None),
        (SHIM, ["containerd"], CONTAINERD),
        ("/run//dockershim.sock", ["cri-o"], "/var/run/crio/crio.sock"),
        (SHIM, ["cri-o", "systemd"], "/run/crio/crio.sock"),
        (SHIM, ["cri-dockerd"], "/run/cri-dockerd.sock"),
        (SHIM, ["k3s", "containerd"], "/run/k3s/containerd/containerd.sock"),
        (SHIM, ["containerd", "k0s"], "/run/k0s/containerd.sock"),
        ("/var/run/containerd/", ["rke2"], "/run/k3s/containerd/"),
        ("/var/lib/containerd", ["rke2"], "/var/lib/rancher/rke2/agent/containerd"),
        (SHIM, ["bottlerocket"], CONTAINERD),
        (FLEX, ["bottlerocket"], KUBELET + "/plugins/volume/exec"),
        ("/etc/agent", ["talos"], None),
        ("/var/run/netns", ["talos", "systemd"], "/run/netns"),
        ("/run/containerd", ["k0s"], None),
        ("/var/run/netns", ["systemd"], "/run/netns"),
        ("/var/running", ["systemd"], None),
        ("/var/lock/lvm", ["systemd"], "/run/lock/lvm"),
        ("/etc/cni/net.d", ["k3s"], None),
        ("/etc/cni/net.d", ["k3s-flannel"], "/var/lib/rancher/k3s/agent/etc/cni/net.d"),
        (KUBELET + "/pod-resources", ["microk8s"], "/var/snap/microk8s/common/var/lib/kubelet/pod-resources"),
        (KUBELET + "/device-plugins/", ["microk8s"], None),
        (KUBELET + "-extra", ["k0s"], None),
        ("/opt/cni/bin", ["gke"], "/home/kubernetes/bin"),
        (FLEX + "/x", ["openshift"], "/etc/kubernetes/kubelet-plugins/volume/exec/x"),
        ("C:\\var\\lib\\kubelet", ["k0s"], None),
    ],
)
def test_where_a_volume_moves(path, profiles, expected):
    assert moved(mounting(path), *profiles)[0] == mounting(expected or path)


@pytest.mark.parametrize("profile", built_in("profiles"))
def test_docker_sock_is_never_rewritten_and_the_warning_says_why(profile):
    pod = mounting("/var/run/docker.sock", "/var/run/docker.sock", ["unix:///var/run/docker.sock"])
    result, notices = moved(pod, profile)
    assert result == pod
    assert notices.count("nothing is equivalent") == 1
    assert "Docker's own API" in notices


def test_a_deprecated_path_names_the_profiles_that_would_move_it():
    assert "--profile containerd or cri-o or cri-dockerd" in moved(mounting(SHIM))[1]


def test_k3ss_cni_folder_comes_with_the_releases_that_have_it():
    assert "1.28.15, 1.29.10, 1.30.6 and 1.31.2" in moved(mounting("/opt/cni/bin"), "k3s-flannel")[1]


@pytest.mark.parametrize(
    ("path", "warns"),
    [
        *((path, True) for path in ("/etc/agent", "/usr/lib/os-release", "/usr/local/bin", "/data")),
        *((path, False) for path in ("/", "/etc", "/etc/cni/net.d", "/var/log", "/var/run/netns", "/opt/cni/bin")),
    ],
)
def test_talos_warns_of_volumes_that_its_read_only_root_may_not_have(path, warns):
    notices = moved(mounting(path, args=["--config=/etc/app.conf"]), "talos")[1]
    assert (f"{path}: Talos keeps" in notices) is warns
    assert "app.conf" not in notices


def test_the_older_folder_of_secret_providers_is_still_searched_and_needs_no_warning():
    assert moved(mounting("/etc/kubernetes/secrets-store-csi-providers"))[1] == ""


def test_dockershim_moves_on_the_host_and_stays_in_the_container():
    args = [f"--runtime=unix://{SHIM}"]
    assert moved(mounting(SHIM, SHIM, args), "containerd")[0] == mounting(CONTAINERD, SHIM, args)


MASTER_CONFIG = """\
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  master-config.yaml: |
    # comments   and spacing stay
    identityProviders:
    - provider:
        file: /etc/origin/htpasswd
        url: https://example.com/etc/origin/htpasswd
        backup: /etc/origin/htpasswd.bak
        glob: /etc/origin/htpasswd*
"""


def master(name="web", shows_master=True):
    pod = mounting("/etc/origin/master", "/etc/origin/master") if shows_master else mounting("/srv")
    return with_config(pod, name)


def test_openshifts_config_text_follows_the_file_with_no_options():
    result = ok(postrender(MASTER_CONFIG + text_of([master()])))
    assert result.stdout.startswith(MASTER_CONFIG.replace(f"file: {HTPASSWD}", f"file: {MOVED}"))
    assert f"the file must be at {MOVED} on the node" in result.stderr
    assert ok(postrender(result.stdout)).stdout == result.stdout


def test_a_rewritten_configmap_changes_its_checksum():
    text = MASTER_CONFIG + text_of([master()])
    assert checksums(rendered(text)[1]) != checksums(rendered(text, "--skip=hostpaths")[1])


@pytest.mark.parametrize(
    ("readers", "warning"),
    [
        ([], "no pod here reads this"),
        ([master(shows_master=False)], "which no mount shows"),
        ([master(), master("other", shows_master=False)], "need it at different paths"),
    ],
)
def test_config_text_stays_where_the_answer_is_unsure(readers, warning):
    result = ok(postrender(MASTER_CONFIG + text_of(readers)))
    assert result.stdout.startswith(MASTER_CONFIG)
    assert warning in result.stderr


@pytest.mark.parametrize("place", [0, 40, 80])
def test_one_reader_that_differs_is_heard_among_many_alike(place):
    readers = [master(f"web-{number}") for number in range(81)]
    assert f"file: {MOVED}" in ok(postrender(MASTER_CONFIG + text_of(readers))).stdout
    readers[place]["spec"]["template"]["spec"]["containers"][0]["volumeMounts"].append(mount("c", MOVED))
    assert ok(postrender(MASTER_CONFIG + text_of(readers))).stdout.startswith(MASTER_CONFIG)


def test_a_secret_is_neither_edited_nor_quoted():
    pod = mounting("/etc/origin/master", "/etc/origin/master")
    pod["containers"][0]["envFrom"] = [{"secretRef": {"name": "login"}}]
    private = secret(data={"conf": f"file: {HTPASSWD}"})
    result = ok(postrender([private, workload(pod=pod)]))
    assert load(result.stdout)[0] == private
    assert "key conf names a host path that moves" in result.stderr
    assert "htpasswd" not in result.stderr


def csi_driver(root):
    socket = f"{root}/plugins/disk.example.com/csi.sock"
    probe = {"exec": {"command": ["/registrar", "--kubelet-registration-path", socket]}}
    driver = container(
        args=["--endpoint=unix:///csi/csi.sock", f"--staging={root}/plugins/kubernetes.io/csi/"],
        volumeMounts=[
            mount("root", root, mountPropagation="Bidirectional"),
            mount("socket", "/csi"),
            mount("devices", f"{KUBELET}/device-plugins"),
        ],
    )
    registrar = container(
        "registrar",
        args=["--csi-address=/csi/csi.sock", "--kubelet-registration-path=$(SOCKET)"],
        env=[{"name": "SOCKET", "value": socket}],
        livenessProbe=probe,
        volumeMounts=[mount("registry", "/registration"), mount("probe", f"{KUBELET}/plugins/disk.example.com")],
    )
    volumes = [
        host("root", root),
        host("socket", f"{root}/plugins/disk.example.com/"),
        host("registry", f"{root}/plugins_registry"),
        host("devices", f"{KUBELET}/device-plugins"),
        {"name": "probe", "emptyDir": {}},
    ]
    return pod_spec(driver, registrar, volumes=volumes)


def test_a_csi_drivers_host_path_mount_path_and_registration_path_agree():
    result, notices = moved(csi_driver(KUBELET), "k0s")
    assert result == csi_driver(K0S)
    assert "device-plugins stays in place" in notices
    assert "is not a host path and stays" in notices


def test_a_mount_path_stays_unless_the_kubelet_sends_paths_in_it():
    path, args = KUBELET + "/pod-resources", [KUBELET + "/pod-resources/kubelet.sock"]
    assert moved(mounting(path, path, args), "k0s")[0] == mounting(K0S + "/pod-resources", path, args)


@pytest.mark.parametrize(
    ("path", "at", "before", "after"),
    [
        ("/", "/host", f"--socket=/host{SHIM}", f"--socket=/host{CONTAINERD}"),
        ("/var/run", "/sockets", "unix:/sockets/dockershim.sock", "unix:/sockets/containerd/containerd.sock"),
        ("/run/containerd", "/cri", f"unix://{SHIM}", "unix:///cri/containerd.sock"),
        ("/run/containerd", "/cri", f"$(ROOT){SHIM}", f"$(ROOT){SHIM}"),
        ("/srv", "/srv", SHIM, SHIM),
    ],
)
def test_a_path_in_an_argument_is_translated_through_the_mounts(path, at, before, after):
    assert moved(mounting(path, at, [before]), "containerd")[0] == mounting(path, at, [after])


def test_an_alias_never_moves_a_containers_own_paths():
    args = ["/var/run/secrets/token", "/var/run/netns/a"]
    pod = mounting("/var/run/netns", "/var/run/netns", args, mountPropagation="Bidirectional")
    result, notices = moved(pod, "systemd")
    assert result["containers"] == pod["containers"]
    assert "warning" not in notices


def test_the_kubeconfig_of_a_cni_config_is_opened_by_the_node():
    def cni(folder):
        return mounting("/srv", args=[f'{{"cniVersion": "1.0.0", "kubeconfig": "{folder}/multus.d/config"}}'])

    assert moved(cni("/etc/cni/net.d"), "microk8s")[0] == cni("/var/snap/microk8s/current/args/cni-network")


def test_a_sub_path_follows_a_move_within_its_volume():
    result, _ = moved(mounting("/var/run", subPath="dockershim.sock"), "containerd")
    assert result == mounting("/var/run", subPath="containerd/containerd.sock")


def colliding():
    pod = mounting(KUBELET, KUBELET, mountPropagation="Bidirectional")
    pod["containers"][0]["volumeMounts"].append(mount("scratch", K0S))
    return pod


@pytest.mark.parametrize(
    ("pod", "why"),
    [
        (mounting(KUBELET, subPath="device-plugins"), "outside the volume"),
        (mounting(KUBELET, subPathExpr="$(X)"), "subPathExpr"),
        (colliding(), "collide"),
        (pod_spec(volumes=[host("a", KUBELET), host("b", K0S)]), "another volume already has"),
    ],
)
def test_a_volume_stays_where_moving_it_would_break_a_mount(pod, why):
    result, notices = moved(pod, "k0s")
    assert result == pod
    assert why in notices


def test_jobs_cronjobs_pods_and_hooks_are_rewritten_too():
    def others(path):
        cron = obj("batch/v1", "CronJob", "c", spec={"jobTemplate": {"spec": job(pod=mounting(path))["spec"]}})
        return [cron, obj("v1", "Pod", "p", spec=mounting(path)), job(pod=mounting(path), annotations=hook("test"))]

    assert rendered(others(HTPASSWD)) == others(MOVED)


def test_a_rewritten_job_gets_renamed():
    same = [job(pod=mounting(HTPASSWD))]
    assert rendered(same, previous=same)[0]["metadata"]["name"].startswith("migrate-")


@pytest.mark.parametrize("source", ["hostPath", "local"])
def test_a_persistent_volume_only_gets_a_warning(source):
    text = text_of([obj("v1", "PersistentVolume", "v", spec={source: {"path": KUBELET + "/x"}})])
    result = ok(postrender(text, "--profile=k0s"))
    assert result.stdout == text
    assert "its data would not follow" in result.stderr


@pytest.mark.parametrize(
    ("rule", "path", "expected"),
    [
        ({"from": "/srv/old/", "to": "/srv/new", "match": "prefix"}, "/srv/old/a", "/srv/new/a"),
        ({"from": "/srv/old", "to": "/srv/new"}, "/srv/old/a", "/srv/old/a"),
        ({"from": "/srv", "to": "/srv/new", "match": "prefix"}, "/srv/a", "/srv/new/a"),
        ({"from": "/etc", "to": "/etc", "match": "prefix"}, HTPASSWD, HTPASSWD),
        ({"from": "/run/docker.sock", "to": "/run/podman.sock"}, "/var/run/docker.sock", "/run/podman.sock"),
    ],
)
def test_the_users_own_rules_come_first(rule, path, expected):
    assert moved(mounting(path), config={"hostPaths": [rule]})[0] == mounting(expected)


def test_rules_that_contradict_each_other_are_refused():
    assert "disagree" in postrender([configmap()], "--profile=containerd", "--profile=cri-o").stderr
    circle = {"hostPaths": [{"from": "/a", "to": "/b"}, {"from": "/b", "to": "/a"}]}
    result = postrender([workload(pod=mounting("/a"))], config=circle)
    assert (result.returncode, result.stdout) == (2, "")
    assert "in a circle" in result.stderr


def test_auto_stops_with_no_cluster_in_view_unless_host_paths_are_skipped():
    result = postrender([configmap()], config={"profiles": ["auto"]})
    assert (result.returncode, result.stdout) == (2, "")
    assert "no cluster is in view" in result.stderr
    assert rendered([configmap()], "--profile=auto", "--skip=hostpaths") == [configmap()]
