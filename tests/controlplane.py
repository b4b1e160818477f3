"""A real control plane on loopback, with no nodes, and a Helm release on it."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support import POSTRENDER, ROOT, TOOLS, eventually, load, ok, run, text_of

BIN = TOOLS / "kubernetes/bin"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def write_kubeconfig(path, clusters):
    """`clusters` maps each context's name to its cluster. The first is the current one."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": next(iter(clusters)),
        "clusters": [{"name": name, "cluster": each.address} for name, each in clusters.items()],
        "users": [{"name": name, "user": {"token": each.token}} for name, each in clusters.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in clusters],
    }
    path.touch(mode=0o600)
    path.write_text(json.dumps(config))
    return path


class Cluster:
    def __init__(self, folder, port):
        self.token = secrets.token_hex(16)
        self.address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
        self.kubeconfig = write_kubeconfig(folder / "kubeconfig", {"test": self})
        self._cache = folder / "cache"

    def kubectl(self, *args, stdin=""):
        flags = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._cache}")
        return run(BIN / "kubectl", *flags, *args, stdin=stdin)

    def apply(self, *objects):
        ok(self.kubectl("apply", "-f", "-", stdin=text_of(objects)))
        for each in objects:
            if each["kind"] == "CustomResourceDefinition":
                eventually(lambda name=each["metadata"]["name"]: self.kubectl("get", name).returncode == 0)


@contextmanager
def control_plane(folder, controllers=True):
    client, peer, api = free_ports(3)
    cluster, key = Cluster(folder, api), folder / "accounts.key"
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    key.write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem))
    (folder / "tokens.csv").write_text(f"{cluster.token},admin,1,system:masters\n")
    client_url, peer_url = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    with ExitStack() as stack:

        def start(program, **flags):
            words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            process = stack.enter_context(subprocess.Popen([BIN / program, *words], stdout=log, stderr=log))
            stack.callback(process.kill)

        start(
            "etcd",
            data_dir=folder / "etcd",
            unsafe_no_fsync="true",
            listen_client_urls=client_url,
            advertise_client_urls=client_url,
            listen_peer_urls=peer_url,
            initial_advertise_peer_urls=peer_url,
            initial_cluster=f"default={peer_url}",
        )
        start(
            "kube-apiserver",
            etcd_servers=client_url,
            cert_dir=folder,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=api,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.96.0.0/16",
            # With these, nothing that a chart installs makes the server dial out.
            enable_aggregator_routing="true",
            disable_admission_plugins="MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ServiceAccount",
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer="https://127.0.0.1",
            service_account_key_file=key,
            service_account_signing_key_file=key,
        )
        eventually(lambda: cluster.kubectl("get", "--raw=/readyz").returncode == 0, seconds=180)
        eventually(lambda: cluster.kubectl("get", "namespace", "default").returncode == 0)
        if controllers:
            start(
                "kube-controller-manager",
                kubeconfig=cluster.kubeconfig,
                secure_port=0,
                leader_elect="false",
                controllers="*,-pod-garbage-collector-controller",  # it fails terminating pods that have no node
            )
        yield cluster


def helm_env(version, folder, venv=sys.prefix):
    """Puts one Helm first on the PATH. Helm 4 gets our own plugin.yaml, with `venv` for its environment."""
    plugin = folder / "plugins/postrender"
    if version == 4:
        plugin.mkdir(parents=True)
        shutil.copy(ROOT / "plugin.yaml", plugin)
        shutil.copy(ROOT / "postrender.mk", plugin)
        (plugin / ".plugin-venv").symlink_to(venv)
    return TOOLS / f"helm{version}/bin", plugin.parent


class Release:
    """Release `rel`, in a namespace of its own, of a chart that renders whatever it is given."""

    def __init__(self, cluster, folder):
        self.cluster, self.namespace, self.chart = cluster, f"t-{secrets.token_hex(4)}", Path(folder, "chart")
        ok(cluster.kubectl("create", "namespace", self.namespace))
        write_chart(self.chart, "")

    def write(self, manifests):
        write_chart(self.chart, manifests)

    def helm(self, *args, env=None):
        return run("helm", *args, "-n", self.namespace, env=env)

    def upgrade(self, manifests, *flags, args=(), plain=False, env=None):
        self.write(manifests)
        renderer = [] if plain else ["--post-renderer", "postrender", *(f"--post-renderer-args={a}" for a in args)]
        return self.helm("upgrade", "--install", "rel", self.chart, *flags, *renderer, env=env)

    def postrender(self, command, manifests, *flags, env=None):
        words = (command, "--release=rel", f"--namespace={self.namespace}", *flags)
        return run(POSTRENDER, *words, stdin=text_of(manifests), env=env)

    def recreate(self, manifests, *flags, env=None):
        return self.postrender("recreate", manifests, "--yes", *flags, env=env)

    def manifest(self):
        return load(ok(self.helm("get", "manifest", "rel")).stdout)

    def revisions(self):
        return len(json.loads(ok(self.helm("history", "rel", "-o", "json")).stdout))

    def kubectl(self, *args, stdin=""):
        return self.cluster.kubectl("-n", self.namespace, *args, stdin=stdin)

    def get(self, *what):
        found = json.loads(ok(self.kubectl("get", *what, "-o", "json")).stdout)
        return found.get("items", found)

    def names(self, kind):
        return sorted(each["metadata"]["name"] for each in self.get(kind))

    def uid(self, what):
        return self.get(what)["metadata"]["uid"]

    def patch(self, what, patch, *flags):
        return ok(self.kubectl("patch", what, "--type=merge", "-p", json.dumps(patch), *flags))

    def start_pods(self):
        """Does a kubelet's job: reports each pending pod as running and ready."""
        status = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
        for pod in self.get("pods"):
            if pod["status"]["phase"] == "Pending":
                name = pod["metadata"]["name"]
                self.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "-p", json.dumps(status))

    def ready_pods(self):
        pods = [pod for pod in self.get("pods") if "deletionTimestamp" not in pod["metadata"]]
        return [pod for pod in pods if pod["status"]["phase"] == "Running"]

    def await_pods(self, count):
        eventually(lambda: self.start_pods() or len(self.ready_pods()) == len(self.get("pods")) == count)
        return self.get("pods")


def write_chart(folder, manifests):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: raw\nversion: 1.0.0\n")
    (folder / "templates/all.yaml").write_text(text_of(manifests))
    return folder


def wrap_program(folder, name, script):
    """Returns a PATH on which the real program runs after a line of shell."""
    real, wrapper = shutil.which(name), folder / "wrappers" / name
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec "{real}" "$@"\n')
    wrapper.chmod(0o755)
    return f"{wrapper.parent}:{os.environ['PATH']}"
