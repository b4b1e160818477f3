"""The config file, its schema and its patches."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.commands import checksums, load, ok, postrender, rendered
from support.objects import configmap, secret, workload

from postrender.config.load import built_in
from postrender.config.rules import Strategy
from postrender.config.schema import RULES, SCHEMA, validated

VALIDATOR = jsonschema.Draft202012Validator(json.loads(Path(SCHEMA).read_text()))
CONFIG = """\
# Für den Betrieb
profiles: [containerd]
patches:
  - target: {kind: Deployment, name: "web*"}
    patch: [{op: add, path: /metadata/annotations/postrender~1depends-on, value: configmap/settings}]
"""
MISTAKES = [
    ("profiles: []\nhostpaths: []\n", 'line 2: unknown key "hostpaths"; did you mean "hostPaths"?'),
    ("profiles:\n- k3s\n- crio\n", 'line 3: unknown profile "crio"; did you mean "cri-o"?'),
    ("immutable:\n- kind: A\n  strategy: Rename\n", 'line 3: unknown strategy "Rename"; did you mean "rename"?'),
    ("hostPaths:\n- from: /a\n  too: /b\n", 'line 3: unknown key "too"; did you mean "to"?'),
    ("hostPaths:\n- {from: srv, to: /b}\n", "line 2: from must be a path that starts with /"),
    ("hostPaths:\n- {from: '/a ', to: /b}\n", "no spaces around it"),
    ("hostPaths:\n- to: /b\n", 'line 2: each entry of hostPaths needs "from"'),
    ("profiles: k3s\n", "line 1: profiles must be a list"),
    ("workloads:\n- {kind: A, podTemplate: spec.template}\n", "must be a JSON Pointer"),
    ("immutable:\n- {kind: A, when: {spec: 1}}\n", "the key must be a JSON Pointer"),
    ("immutable:\n- {kind: A, maxNameLength: 3}\n", "at least 10"),
    ("patches:\n- target: {labels: {a: 1}}\n  patch: []\n", "a must be text"),
    ("- profiles\n", "the config must be a mapping"),
]


@pytest.mark.parametrize(("config", "message"), MISTAKES)
def test_a_mistake_is_named_with_file_and_line_and_editors_see_it_too(config, message):
    result = postrender([configmap()], config=config)
    assert (result.returncode, result.stdout) == (2, "")
    assert "config.yaml, line " in result.stderr
    assert message in result.stderr
    assert not VALIDATOR.is_valid(yaml.safe_load(config))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("patches: []\nprofiles: []\npatches: []\n", 'line 3: "patches" is given twice'),
        ("profiles:\n\t- k3s\n", "line 2: invalid YAML: found a tab"),
        ("profiles: []\n---\npatches: []\n", "line 2: found a second document"),
    ],
)
def test_an_ambiguous_config_is_refused(config, message):
    assert message in postrender([configmap()], config=config).stderr


@pytest.mark.parametrize(
    "config", [CONFIG.replace("\n", "\r\n"), "\ufeff" + CONFIG, "---\n" + CONFIG.replace("\n", "  \n") + "hostPaths:"]
)
def test_a_config_as_editors_save_it_means_the_same(config):
    manifests = [configmap(), workload()]
    assert rendered(manifests, config=config) == rendered(manifests, config=CONFIG) != manifests


def test_an_empty_config_is_no_config():
    assert rendered([configmap()], config="# nothing yet\n") == [configmap()]


def test_the_environment_can_name_the_config():
    Path("env.yaml").write_text(CONFIG)
    assert checksums(rendered([configmap(), workload()], env={"POSTRENDER_CONFIG": "env.yaml"})[1])


def test_the_schema_is_true_of_the_built_in_rules():
    VALIDATOR.check_schema(VALIDATOR.schema)
    for path in (Path(RULES, f"{name}.yaml") for name in ("hostpaths", "immutable", "references", "workloads")):
        VALIDATOR.validate(validated(path.read_text(), path.name))
    for rules in built_in("profiles").values():
        VALIDATOR.validate({"hostPaths": rules})
    assert VALIDATOR.schema["properties"]["profiles"]["items"]["enum"] == ["auto", "none", *built_in("profiles")]
    assert VALIDATOR.schema["$defs"]["strategy"]["enum"] == [strategy.value for strategy in Strategy]


def patches(target, *operations):
    return {"patches": [{"target": target, "patch": list(operations)}]}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({}, ["web-a", "web-b", "api"]),
        ({"name": "web-*"}, ["web-a", "web-b"]),
        ({"group": "apps", "kind": "DaemonSet"}, ["web-b"]),
        ({"namespace": "demo"}, ["web-a", "api"]),
        ({"labels": {"tier": "back"}}, ["api"]),
        ({"group": "batch"}, []),
    ],
)
def test_a_patch_applies_to_its_target(target, expected):
    manifests = [workload(name="web-a"), workload("DaemonSet", "web-b", namespace="other"), workload(name="api")]
    manifests[2]["metadata"]["labels"] = {"tier": "back"}
    result = ok(postrender(manifests, "-n=demo", config=patches(target, {"op": "add", "path": "/x", "value": 1})))
    assert [each["metadata"]["name"] for each in load(result.stdout) if "x" in each] == expected
    assert ("patch 1 of the config matches no object" in result.stderr) is not bool(expected)


def test_every_operation_works():
    operations = [
        {"op": "test", "path": "/data/a", "value": "1"},
        {"op": "copy", "from": "/data/a", "path": "/data/b"},
        {"op": "move", "from": "/data/b", "path": "/data/c"},
        {"op": "replace", "path": "/data/c", "value": "no"},
        {"op": "remove", "path": "/data/a"},
    ]
    assert rendered([configmap()], config=patches({}, *operations)) == [configmap(data={"c": "no"})]


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "test", "path": "/stringData/password", "value": "other-hunter2"},
        {"op": "remove", "path": "/stringData/missing"},
        {"op": "add", "path": "/stringData/missing/x", "value": "hunter2"},
        {"op": "add", "path": "/stringData/password/x", "value": 1},
        {"op": "replace", "path": "", "value": "hunter2"},
        {"op": "add", "path": "/x"},
    ],
)
def test_a_patch_that_fails_is_an_error_that_quotes_no_value(operation):
    result = postrender([secret()], config=patches({"kind": "Secret"}, operation))
    assert (result.returncode, result.stdout) == (2, "")
    assert "patch 1 of the config" in result.stderr
    assert "hunter2" not in result.stderr


def test_helm_4s_file_name_outlives_a_patch():
    filename = {"postrenderer.helm.sh/postrender-filename": "c/a.yaml"}
    config = patches({}, {"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}})
    assert rendered([configmap(annotations=filename)], config=config) == [configmap(annotations=filename | {"a": "b"})]
