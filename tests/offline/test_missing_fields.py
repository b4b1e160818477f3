"""Which fields of a manifest a live object lacks."""

import pytest
import yaml

from postrender.manifest.as_stored import missing_fields


def compared(wanted, found, kind="Pod", api_version="v1"):
    head = {"apiVersion": api_version, "kind": kind}
    manifest, live = (head | yaml.safe_load(f"{{{text}}}") for text in (wanted, found))
    return missing_fields(manifest, live)


def names(*arguments):
    return [field.name for field in compared(*arguments)]


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("a: 1", "a: 1, b: 2"),
        ("a: null, selector: {app: null}", "a: 1, selector: {app: web}"),
        ("a: false, b: 0, c: '', d: [], e: {}, f: {g: {}}", ""),
        ("imagePullPolicy: '', nodePort: 0", "imagePullPolicy: Always, nodePort: 30000"),
        ("status: {a: 1}, metadata: {namespace: x, uid: y}", ""),
        ("requests: {cpu: 0.5, memory: 1024Mi, a: 0.1m, b: 0}", "requests: {cpu: 500m, memory: 1Gi, a: 1m, b: '0'}"),
        ("env: [{name: A, value: a}]", "env: [{name: B}, {name: A, value: a}]"),
        ("env: [{name: A, value: a}, {name: A, value: b}]", "env: [{name: A, value: b}]"),
        ("spec: {ports: [{port: 53}]}", "spec: {ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}"),
        ("tolerations: [{key: a}]", "tolerations: [{key: b}, {key: a, operator: Equal}]"),
        ("metadata: {finalizers: [a]}", "metadata: {finalizers: [b, a]}"),
        ('caBundle: "YWJj\\nZGVm"', "caBundle: YWJjZGVm"),
        ("args: [a, null]", "args: [a, '']"),
    ],
)
def test_what_the_server_and_others_make_of_a_manifest_is_no_loss(wanted, found):
    assert names(wanted, found) == []


@pytest.mark.parametrize(
    ("wanted", "found", "name"),
    [
        ("a: {b: 1}", "", "a.b"),
        ("a: {b: 1}", "a: text", "a"),
        ("hostNetwork: false", "hostNetwork: true", "hostNetwork"),
        ("replicas: 0", "replicas: 1", "replicas"),
        ("securityContext: {allowPrivilegeEscalation: false}", "", "securityContext.allowPrivilegeEscalation"),
        ("metadata: {labels: {a: ''}}", "metadata: {}", "metadata.labels.a"),
        ("limits: {cpu: 1}", "limits: {cpu: 100m}", "limits.cpu"),
        ("env: [{name: A, value: '1000'}]", "env: [{name: A, value: 1k}]", "env[A].value"),
        ("env: [{name: A, value: ''}]", "env: [{name: A, value: a}]", "env[A].value"),
        ("env: [{name: A}]", "", "env[A]"),
        ("env: [{name: A, value: a}]", "env: [{name: A, value: a}, {name: A, value: b}]", "env[A].value"),
        (
            "spec: {ports: [{port: 53}, {port: 53, protocol: UDP}]}",
            "spec: {ports: [{port: 53, protocol: TCP}]}",
            "spec.ports[1]",
        ),
        ("args: [a, b]", "args: [b, a]", "args"),
        ("args: [a]", "args: [a, b]", "args"),
        ("rules: [{verbs: [get]}]", "rules: [{verbs: [get, delete]}]", "rules[0].verbs"),
        ("tolerations: [{key: a}, {key: b}]", "tolerations: [{key: b}]", "tolerations[0]"),
    ],
)
def test_a_missing_or_changed_field_is_named(wanted, found, name):
    assert names(wanted, found) == [name]


def test_a_secret_is_compared_by_its_decoded_content():
    wanted = "data: {a: eA==, gone: null}, stringData: {a: one, b: two, empty: ''}"
    assert names(wanted, "data: {a: b25l, b: dHdv, empty: ''}", "Secret") == []
    assert names(wanted, "data: {a: eA==, b: dHdv}", "Secret") == ["stringData.a", "stringData.empty"]


def test_a_custom_resource_keeps_empty_values():
    assert names("spec: {enabled: false}, metadata: {labels: {}}", "", "Limit", "example.test/v1") == ["spec.enabled"]


def test_a_field_has_a_pointer_into_each_object():
    (field,) = compared("env: [{name: A, value: a}]", "env: [{name: B}, {name: A, value: b}]")
    assert field[1:] == ("/env/0/value", "/env/1/value", "a", "b")
