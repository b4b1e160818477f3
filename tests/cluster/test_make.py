"""postrender.mk, on a cluster."""

import os
import shutil
from pathlib import Path

import pytest
from support.commands import ROOT, checksums, load, ok, write_program
from support.objects import asking, configmap, crd, obj, reading, service, workload


def test_a_deployment_config_gets_its_checksum_in_place_and_is_never_replaced(release, make):
    def chart(value, annotations=None):
        spec = {"replicas": 0, "template": workload(pod=reading())["spec"]["template"]}
        return [
            configmap(data={"a": value}),
            obj("apps.openshift.io/v1", "DeploymentConfig", "web", annotations, spec=spec),
        ]

    release.cluster.apply(crd("apps.openshift.io", "DeploymentConfig"))
    ok(make("upgrade", chart=chart("1")))
    release.patch("deploymentconfig/web", {"status": {"latestVersion": 10}}, "--subresource=status")
    before = release.get("deploymentconfig/web")
    ok(make("upgrade", chart=chart("2")))
    for target, strategy in (("upgrade", "rename"), ("recreate", "recreate")):
        result = make(target, "RECREATE_FLAGS=--yes", chart=chart("3", asking(strategy)))
        assert result.returncode
        assert f"a DeploymentConfig is never {strategy}d: its revision would start again at 1" in result.stderr
    (after,) = release.get("deploymentconfigs")
    assert checksums(after) != checksums(before)
    assert (after["metadata"]["uid"], after["status"]) == (before["metadata"]["uid"], {"latestVersion": 10})


@pytest.mark.both_helms
def test_plan_blocks_and_recreate_gets_past(release, make):
    ok(make("upgrade", chart=[service()]))
    result = make("plan", chart=[service(clusterIP="None")])
    assert result.returncode
    assert "1 blocked" in result.stdout
    ok(make("recreate", "RECREATE_FLAGS=--yes"))
    assert release.manifest() == [service(clusterIP="None")]


@pytest.mark.both_helms
def test_plan_sees_what_the_upgrade_would_even_with_lookup_and_block_scalars(release, make):
    release.write([workload(pod=reading(), replicas=0)])
    Path("chart/templates/config.yaml").write_text(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n"
        '  uid: {{ (lookup "v1" "Namespace" "" .Release.Namespace).metadata.uid }}\n'
        "  folded: >\n    one\n      two\n  last: |\n    line\n"
    )
    assert "not installed yet" in ok(make("plan")).stdout
    ok(make("upgrade"))
    assert "Plan: nothing to do." in ok(make("plan")).stdout
    Path("chart/templates/config.yaml").write_text("{{ broken")
    assert make("plan").returncode


@pytest.mark.both_helms
def test_template_needs_no_cluster_and_prints_its_helm_line(release, make, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "nowhere")
    shutil.copytree(ROOT / "testdata/demo", "it's a $(chart)")
    Path("values.yaml").write_text("role: admin\n")
    result = ok(make("template", "CHART=it's a $$(chart)", "VALUES=values.yaml", "POSTRENDER_FLAGS=--always-rename"))
    assert "running helm template rel " in result.stderr
    assert [each["roleRef"]["name"] for each in load(result.stdout) if "login-" in each["metadata"]["name"]] == [
        "admin"
    ]


def test_upgrade_flags_reach_plan_and_upgrade_but_not_template(make):
    for target in ("upgrade", "plan", "template"):
        ok(make(target, "UPGRADE_FLAGS=--reuse-values", chart=[configmap()]))
    assert "unknown flag: --absent" in make("plan", "UPGRADE_FLAGS=--absent").stderr


@pytest.mark.both_helms
def test_helm_may_be_a_plugin_and_another_post_renderer_runs_first(release, make, prod_context):
    """As helm-secrets does, the plugin runs Helm again. It gets the namespace and the context only as variables."""
    plugin = Path(os.environ["HELM_PLUGINS"], "secrets")
    plugin.mkdir(parents=True)
    (plugin / "plugin.yaml").write_text("name: secrets\nversion: 1.0.0\ncommand: $HELM_PLUGIN_DIR/run\n")
    write_program(plugin / "run", '"$HELM_BIN" "$@"; exit $?')
    helm = ("HELM=helm secrets", "KUBE_CONTEXT=prod", f"KUBECONFIG={prod_context['KUBECONFIG']}")
    settings = (*helm, "POSTRENDER_FLAGS=--before='sed s/headless/None/'")
    ok(make("upgrade", *helm, chart=[service()]))
    assert "1 blocked" in make("plan", *settings, chart=[service(clusterIP="headless")]).stdout
    assert "spec.clusterIP" in make("upgrade", *settings).stderr
    assert release.revisions() == 1
    ok(make("recreate", *settings, "RECREATE_FLAGS=--yes"))
    assert release.get("service/web")["spec"]["clusterIP"] == "None"


def test_rollback_crosses_a_recreate_and_needs_no_chart(release, make):
    def selected():
        return release.get("deployment/web")["spec"]["selector"]["matchLabels"]["app"]

    ok(make("upgrade", chart=[workload(labels={"app": "old"})]))
    ok(make("recreate", "RECREATE_FLAGS=--yes", chart=[workload(labels={"app": "new"})]))
    assert "pass --yes" in make("rollback", "REVISION=1").stderr
    assert (selected(), release.revisions()) == ("new", 2)
    ok(make("rollback", "CHART=", "RECREATE_FLAGS=--yes"))
    assert selected() == "old"
    ok(make("rollback", "REVISION=2", "RECREATE_FLAGS=--yes"))
    assert (selected(), release.revisions()) == ("new", 4)


def test_plan_takes_helms_word_on_ownership(release, make):
    ok(make("upgrade", chart=[configmap()]))
    ok(release.kubectl("create", "service", "clusterip", "web", "--tcp=80"))
    release.write([configmap(), service(clusterIP="None")])
    assert "spec.clusterIP" in make("plan", "UPGRADE_FLAGS=--take-ownership").stdout
