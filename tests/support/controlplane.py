"""A real control plane on loopback, with stand-in nodes."""

import json
import random
import secrets
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from http.client import HTTPSConnection
from itertools import islice

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.commands import TOOLS, eventually, ok, run, text_of
from support.nodes import stand_in_nodes

BIN = TOOLS / "kubernetes/bin"


def free_ports(count):
    """They are below the range of outgoing connections, one of which could take a port before its server starts."""
    candidates = random.SystemRandom().sample(range(10_000, 32_000), 100)
    return list(islice(filter(_is_free, candidates), count))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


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
        self.headers = {"Authorization": f"Bearer {self.token}", "User-Agent": "tests"}
        self.port, self.certificate = port, folder / "apiserver.crt"
        self.address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(self.certificate)}
        self.kubeconfig = write_kubeconfig(folder / "kubeconfig", {"test": self})
        self._cache = folder / "cache"

    @cached_property
    def _tls(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self.certificate)
        return tls

    def connect(self):
        return HTTPSConnection("127.0.0.1", self.port, context=self._tls)

    def request(self, method, path, body=None, tolerate=()):
        """Far cheaper than starting kubectl. A PATCH is a merge patch."""
        content = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        with closing(self.connect()) as connection:
            connection.request(method, path, body and json.dumps(body).encode(), self.headers | content)
            reply = connection.getresponse()
            answer = json.load(reply)
        assert reply.status < 300 or reply.status in tolerate, answer
        return answer

    def kubectl(self, *args, stdin=""):
        flags = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._cache}")
        return run(BIN / "kubectl", *flags, *args, stdin=stdin)

    def apply(self, *objects):
        ok(self.kubectl("apply", "-f", "-", stdin=text_of(objects)))
        for each in objects:
            if each["kind"] == "CustomResourceDefinition":
                eventually(lambda name=each["metadata"]["name"]: self.kubectl("get", name).returncode == 0)


@contextmanager
def control_plane(folder, controllers=True, webhooks=False, programs=BIN):
    """With `webhooks`, the server calls validating webhooks. Give it only those that listen on loopback."""
    disabled = ["MutatingAdmissionWebhook", "ServiceAccount", "TaintNodesByCondition"]
    if not webhooks:
        disabled.append("ValidatingAdmissionWebhook")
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
            process = stack.enter_context(subprocess.Popen([programs / program, *words], stdout=log, stderr=log))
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
            # With these, the server calls no admission webhook and no Service's cluster IP.
            enable_aggregator_routing="true",
            disable_admission_plugins=",".join(disabled),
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
                # The first fails terminating pods that have no node, and the second wants heartbeats.
                controllers="*,-podgc,-nodelifecycle",
            )
            stack.enter_context(stand_in_nodes(cluster))
        yield cluster
