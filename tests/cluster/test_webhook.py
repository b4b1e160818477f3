"""A real validating webhook on loopback. It needs a control plane of its own, as the shared one calls no webhook."""

import json
import ssl
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.commands import eventually, ok
from support.controlplane import control_plane
from support.objects import obj
from support.recreating import RECREATE, app, assert_tidy, settle, uids

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, _own_home):
    with control_plane(tmp_path_factory.mktemp("cluster"), webhooks=True) as running:
        yield running


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = {"uid": request["uid"], "allowed": self.server.allows(request), "status": {"message": "hunter2"}}
        body = json.dumps(review | {"response": response}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def webhook(release):
    """Asks its `allows` about each update of a pod in the release's namespace."""
    cluster = release.cluster
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.allows = lambda request: True
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.certificate, cluster.certificate.with_suffix(".key"))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        authority = b64encode(cluster.certificate.read_bytes()).decode()
        entry = {
            "name": "pods.example.test",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": release.namespace}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = "ValidatingWebhookConfiguration"
        cluster.apply(obj("admissionregistration.k8s.io/v1", kind, release.namespace, webhooks=[entry]))
        yield server
        ok(cluster.kubectl("delete", kind, release.namespace))
        server.shutdown()


def test_a_webhook_that_refuses_a_step_is_named_and_the_old_state_stays(release, webhook):
    ok(release.upgrade(app("Deployment", {"app": "db"})))
    pods, uid = uids(release.await_pods(2)), release.uid("deployment/db")
    new, named = app("Deployment", {"app": "other"}), "the admission webhook pods.example.test denied it"

    webhook.allows = lambda request: False
    eventually(lambda: release.kubectl("label", "pods", "--all", "a=b", "--dry-run=server").returncode)
    said = release.upgrade(new, args=RECREATE).stderr
    assert named in said and "hunter2" not in said
    assert release.uid("deployment/db") == uid

    webhook.allows = lambda request: request["dryRun"] or request["object"]["metadata"]["labels"]["app"] == "db"
    assert f"{named}), so the old one is back" in release.upgrade(new, args=RECREATE).stderr
    settle(release)
    assert_tidy(release)
    assert (uids(release.pods()), release.revisions()) == (pods, 1)
