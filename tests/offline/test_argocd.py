"""The config management plugin in examples/argocd, run as Argo CD's plugin server runs it."""

import shutil
from pathlib import Path

import pytest
import yaml
from support.commands import ROOT, checksums, example, load, ok, run, text_of
from support.objects import hook, job, reading_secret, workload

PLUGIN = yaml.safe_load((ROOT / "examples/argocd/config-management-plugin.yaml").read_text())
APPLICATION = yaml.safe_load((ROOT / "examples/argocd/application.yaml").read_text())


@pytest.fixture
def source(helm):
    """The Application's folder: a chart that depends on the demo."""
    folder = Path(APPLICATION["spec"]["source"]["path"])
    (folder / "templates").mkdir(parents=True)
    shutil.copytree(ROOT / "testdata/demo", "demo")
    dependency = {"name": "demo", "version": "*", "repository": "file://../demo"}
    chart = {"apiVersion": "v2", "name": "login", "version": "1.0.0", "dependencies": [dependency]}
    (folder / "Chart.yaml").write_text(yaml.safe_dump(chart))
    (folder / "values-prod.yaml").write_text("demo: {role: view}\n")
    return folder


def generate(source, **variables):
    spec = APPLICATION["spec"]
    assert spec["source"]["plugin"]["name"] == PLUGIN["metadata"]["name"]
    env = {
        "ARGOCD_APP_NAME": APPLICATION["metadata"]["name"],
        "ARGOCD_APP_NAMESPACE": spec["destination"]["namespace"],
        "KUBE_VERSION": "1.33.2",
        "KUBE_API_VERSIONS": "apps/v1,example.com/v1,example.com/v1/Widget",
        **{f"ARGOCD_ENV_{each['name']}": each["value"] for each in spec["source"]["plugin"]["env"]},
        **variables,
    }
    init, render = (PLUGIN["spec"][step] for step in ("init", "generate"))
    ok(run(*init["command"], cwd=source, env=env))
    return run(*render["command"], *render["args"], cwd=source, env=env)


def objects(source, **variables):
    return {each["kind"]: each for each in load(ok(generate(source, **variables)).stdout)}


@pytest.mark.both_helms
def test_it_does_all_three_jobs_and_the_same_each_time(source):
    (source / "templates/hook.yaml").write_text(text_of([job(annotations=hook("pre-upgrade"))]))
    first = objects(source)
    assert first["RoleBinding"]["roleRef"]["name"] == "view"
    assert "/etc/origin/master/htpasswd" in str(first["Deployment"])
    assert first["Job"]["metadata"]["name"] == "migrate"
    assert objects(source) == first
    (source / "values-prod.yaml").write_text("demo: {role: admin, tokenLifetime: 1m}\n")
    second = objects(source)
    assert second["RoleBinding"]["metadata"]["name"] != first["RoleBinding"]["metadata"]["name"]
    assert checksums(second["Deployment"]) != checksums(first["Deployment"])


def test_the_chart_learns_of_the_application_and_its_cluster(source):
    facts = ".Release.Name .Release.Namespace .Capabilities.KubeVersion.Minor"
    facts += ' (.Capabilities.APIVersions.Has "example.com/v1")'
    (source / "templates/facts.yaml").write_text(f"kind: Facts\napiVersion: v1\nare: {{{{ list {facts} | toJson }}}}")
    assert objects(source, ARGOCD_APP_NAME="team_shop")["Facts"]["are"] == ["shop", "prod", "33", True]
    assert objects(source, ARGOCD_ENV_RELEASE="old")["Facts"]["are"][0] == "old"


@pytest.mark.parametrize("values", ["absent.yaml", "../demo/values.yaml", "{}/demo/values.yaml", "values-prod.yaml,a"])
def test_a_failure_or_a_file_outside_the_chart_gives_no_manifests(source, tmp_path, values):
    result = generate(source, ARGOCD_ENV_VALUES=values.format(tmp_path))
    assert (result.returncode, result.stdout) == (1, "")
    assert ("plain paths" in result.stderr) == (values != "absent.yaml")


def test_the_manuals_setting_keeps_a_generated_secret_from_rolling_pods(source):
    (source / "values-prod.yaml").write_text("")
    generated = "kind: Secret\napiVersion: v1\nmetadata: {name: generated}\nstringData: {a: x{{ randAlphaNum 16 }} }\n"
    reader = workload("DaemonSet", pod=reading_secret("generated"))
    (source / "templates/all.yaml").write_text(generated + text_of([reader]))
    assert objects(source)["DaemonSet"] != objects(source)["DaemonSet"]
    (source / "postrender.yaml").write_text(example("docs/guide.md", "yaml", "Secret/generated"))
    assert objects(source)["DaemonSet"] == objects(source)["DaemonSet"]
