"""Pods with host paths, and what a pass makes of them."""

from copy import deepcopy

from support.commands import load, ok, postrender
from support.objects import container, pod_spec, workload

HTPASSWD, MOVED = "/etc/origin/htpasswd", "/etc/origin/master/htpasswd"
SHIM, CONTAINERD = "/var/run/dockershim.sock", "/run/containerd/containerd.sock"
K3S_SOCKET, K0S_SOCKET = "/run/k3s/containerd/containerd.sock", "/run/k0s/containerd.sock"
KUBELET, K0S = "/var/lib/kubelet", "/var/lib/k0s/kubelet"
RECORD = "postrender/host-paths"
FLEX = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"


def host(name, path):
    return {"name": name, "hostPath": {"path": path}}


def mount(name, path, **fields):
    return {"name": name, "mountPath": path, **fields}


def mounting(path, at="/mnt", args=(), env=None, **fields):
    variables = [{"name": name, "value": value} for name, value in (env or {}).items()]
    main = container(args=list(args), env=variables, volumeMounts=[mount("h", at, **fields)])
    return pod_spec(main, volumes=[host("h", path)])


def with_config(pod, name="web"):
    """A Deployment whose first container also mounts the ConfigMap `settings`."""
    pod["volumes"].append({"name": "c", "configMap": {"name": "settings"}})
    pod["containers"][0]["volumeMounts"].append(mount("c", "/config"))
    return workload(name=name, pod=pod)


def moved(pod, *profiles, **options):
    """The pod spec after a pass, and the notices. A second pass must change nothing."""
    args = [f"--profile={profile}" for profile in profiles]
    result = ok(postrender([workload("DaemonSet", pod=pod)], *args, **options))
    assert ok(postrender(result.stdout, *args, **options)).stdout == result.stdout
    return load(result.stdout)[0]["spec"]["template"]["spec"], result.stderr


def without_records(objects):
    """The objects without the annotation in which postrender stores its host path rules."""
    objects = deepcopy(objects)
    for metadata in (each["metadata"] for each in objects):
        metadata.get("annotations", {}).pop("postrender/remembers", None)
        if metadata.get("annotations", {}).pop(RECORD, None) and not metadata["annotations"]:
            del metadata["annotations"]
    return objects
