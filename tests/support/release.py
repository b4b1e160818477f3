"""Helm, and a release on the test cluster."""

import json
import secrets
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from support.commands import POSTRENDER, ROOT, TOOLS, eventually, load, ok, run, text_of
from support.kinds import kind_named

MAKE_INCLUDE = next(line for line in (ROOT / "README.md").read_text().splitlines() if line.startswith("include "))
_WORKLOADS = ("deployments", "replicasets", "statefulsets", "daemonsets", "cronjobs", "jobs", "pods")


def helm_env(version, folder, venv=sys.prefix):
    """Puts one Helm first on the PATH. Helm 4 gets our own plugin.yaml, with `venv` for its environment."""
    plugin = folder / "plugins/postrender"
    if version == 4:
        plugin.mkdir(parents=True)
        shutil.copy(ROOT / "plugin.yaml", plugin)
        shutil.copy(ROOT / "postrender/postrender.mk", plugin)
        (plugin / ".plugin-venv").symlink_to(venv)
    return TOOLS / f"helm{version}/bin", plugin.parent


class Release:
    """Release `rel`, in a namespace of its own, of a chart that renders whatever it is given."""

    def __init__(self, cluster, folder):
        self.cluster, self.namespace, self.chart = cluster, f"t-{secrets.token_hex(4)}", Path(folder, "chart")
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        write_chart(self.chart, "")

    def write(self, manifests):
        write_chart(self.chart, manifests)

    def helm(self, *args, env=None):
        return run("helm", *args, "-n", self.namespace, env=env)

    def upgrade(self, manifests, *flags, args=(), plain=False, env=None):
        self.write(manifests)
        renderer = [] if plain else ["--post-renderer", "postrender", *(f"--post-renderer-args={a}" for a in args)]
        return self.helm("upgrade", "--install", "rel", self.chart, *flags, *renderer, env=env)

    def upgrade_demo(self, *values, plain=False):
        renderer = [] if plain else ["--post-renderer", "postrender"]
        settings = (f"--set={value}" for value in values)
        return self.helm("upgrade", "--install", "rel", ROOT / "testdata/demo", *settings, *renderer)

    def drive(self, command, manifests, *flags, **options):
        """A postrender command that runs Helm itself. With no manifests, it is given no chart."""
        if manifests is not None:
            self.write(manifests)
        chart = [] if manifests is None else [self.chart]
        return run(POSTRENDER, command, "rel", *chart, "-n", self.namespace, *flags, **options)

    def history(self):
        return [each["status"] for each in json.loads(ok(self.helm("history", "rel", "-o", "json")).stdout)]

    def postrender(self, command, manifests, *flags, **options):
        words = (command, "--release=rel", f"--namespace={self.namespace}", *flags)
        return run(POSTRENDER, *words, stdin=text_of(manifests), **options)

    def recreate(self, manifests, *flags, **options):
        return self.postrender("recreate", manifests, "--yes", *flags, **options)

    def manifest(self):
        return load(ok(self.helm("get", "manifest", "rel")).stdout)

    def revisions(self):
        return len(self.history())

    def kubectl(self, *args, stdin=""):
        return self.cluster.kubectl("-n", self.namespace, *args, stdin=stdin)

    def get(self, what, *flags):
        """What `kubectl get` gives: an object for `pod/db-0`, and a list for `pods,services`."""
        words, _, name = what.partition("/")
        kinds = [kind_named(word) for word in words.split(",")]
        if flags or not all(kinds):
            found = json.loads(ok(self.kubectl("get", what, *flags, "-o", "json")).stdout)
            return found.get("items", found)
        if name:
            return _as_kubectl_shows(self.cluster.request("GET", f"{kinds[0].path(self.namespace)}/{quote(name)}"))
        return [
            _as_kubectl_shows(item) | {"apiVersion": kind.api_version, "kind": kind.name}
            for kind in kinds
            for item in self.cluster.request("GET", kind.path(self.namespace))["items"]
        ]

    def names(self, kind):
        return sorted(each["metadata"]["name"] for each in self.get(kind))

    def roles(self):
        return {each["metadata"]["name"]: each["roleRef"]["name"] for each in self.get("rolebindings")}

    def uid(self, what):
        return self.get(what)["metadata"]["uid"]

    def patch(self, what, patch, *flags):
        return ok(self.kubectl("patch", what, "--type=merge", "-p", json.dumps(patch), *flags))

    def ready_pods(self):
        return list(filter(is_ready, self.pods()))

    def pods(self):
        return self.cluster.request("GET", f"/api/v1/namespaces/{self.namespace}/pods")["items"]

    def await_pods(self, count):
        """Waits until there are just so many pods, and all are ready."""
        eventually(lambda: list(map(is_ready, self.pods())) == [True] * count)
        return self.pods()

    def delete_workloads(self):
        """Deleting the namespace would cost a call for every kind that the server has."""
        for plural in _WORKLOADS:
            self.cluster.request("DELETE", kind_named(plural).path(self.namespace), {"propagationPolicy": "Background"})


def _as_kubectl_shows(live):
    live["metadata"].pop("managedFields", None)
    return live


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def write_chart(folder, manifests):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: raw\nversion: 1.0.0\n")
    (folder / "templates/all.yaml").write_text(text_of(manifests))
    return folder
