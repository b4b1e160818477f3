"""Text in, the same text out, but for the edits."""

import json

import pytest
from support.commands import checksums, load, ok, postrender, rendered, run, text_of
from support.objects import configmap, obj, reading, workload
from support.release import write_chart

from postrender.manifest.parse import parse
from postrender.manifest.stream import Stream

SETTINGS = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: '1'}\n"
DEPLOYMENT = """\
---
# Source: chart/templates/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web   # größer 😀
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        envFrom: [{configMapRef: {name: settings}}]
        args:
        - |
          ---
          not a new document
"""


def edited(text, *operations):
    stream = Stream("kind: X\n" + text)
    for operation in operations:
        stream.select({"X"})[0].apply(operation)
    return "".join(stream.render()).removeprefix("kind: X\n")


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


@pytest.mark.parametrize(
    ("before", "operation", "after"),
    [
        ("a:\n  b: 1 # one\n# end\n", add("/a/c", "25921e05"), 'a:\n  b: 1 # one\n  c: "25921e05"\n# end\n'),
        ("a:\nz: 1\n", add("/a", {"k": "v"}), 'a:\n  k: "v"\nz: 1\n'),
        ("a: null # none\nz: 1\n", add("/a", {"k": "v"}), 'a: # none\n  k: "v"\nz: 1\n'),
        ("a: {}\n", add("/a/k", "v"), 'a:\n  k: "v"\n'),
        ("a:\n    {}\nz: 1\n", add("/a/k", "v"), 'a:\n  k: "v"\nz: 1\n'),
        ("a: {b: 1, }\n", add("/a/k", "v"), 'a: {b: 1, "k": "v", }\n'),
        ("a: {b: {}}\n", add("/a/b/k", "v"), 'a: {b: {"k": "v"}}\n'),
        ("a: 1", add("/on", "yes"), 'a: 1\n"on": "yes"'),
        ("a: |+\n  x\n\n", add("/b", 2), "a: |+\n  x\n\nb: 2\n"),
        ("a: |\n  one\n\n  two\nz: 1\n", add("/a", "one\n\n2\n"), "a: |\n  one\n\n  2\nz: 1\n"),
        ("a: >\n  one\nz: 1\n", add("/a", "2"), 'a: "2"\nz: 1\n'),
        ("a: 1\na: 2\n", add("/a", 3), "a: 1\na: 3\n"),
        ("a: 1\nb: 0\na: 2\n", remove("/a"), "b: 0\n"),
        ("a: 1\n", add("/a", True), "a: true\n"),
        ("l:\n- x\n- z\n", add("/l/1", {"k": 1, "m": 2}), "l:\n- x\n- k: 1\n  m: 2\n- z\n"),
        ("l:\n  - x # 1\n  - y2\n", remove("/l/0"), "l:\n  - y2\n"),
        ("l:\n- x\nz: 1\n", remove("/l/0"), "l: []\nz: 1\n"),
        ("l:\n- a: 1\n  b: 2\n", remove("/l/0/a"), "l:\n- b: 2\n"),
        ("a: &x\n  k: 1\nb: *x\n", add("/a/m", 2), 'a: &x\n  k: 1\n  m: 2\nb: {"k": 1}\n'),
        ("a: &x {k: 1}\nb: *x\n", add("/b/m", 2), "a: &x {k: 1}\nb:\n  k: 1\n  m: 2\n"),
        ("a: &x old\nb: *x\n", add("/a", "new"), 'a: "new"\nb: "old"\n'),
        ("a: &x {k: 1}\nb:\n  <<: *x\n", add("/b/k", 2), "a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n"),
        ("a: 1\n", add("/b", "\u2028\x85é\n"), 'a: 1\nb: "\\u2028\\u0085é\\n"\n'),
    ],
)
def test_an_edit_touches_only_its_own_text(before, operation, after):
    assert edited(before, operation) == after


def test_an_edit_that_cannot_be_spliced_rewrites_just_its_document():
    other = "---\nkind:   Y # stays\n"
    stream = Stream("---\n# Source: a.yaml\nkind: X\nword: 'yes'\nmode: 0644\nlast: |\n  no newline\n" + other)
    stream.documents[0].text = stream.documents[0].text.removesuffix("\n")
    stream.select({"X"})[0].apply(add("/b", 1))
    assert stream.render() == [
        '---\n# Source: a.yaml\nkind: X\nword: "yes"\nmode: 420\nlast: |-\n  no newline\nb: 1\n',
        other,
    ]


SCALARS = """\
[0644, 0o17, 0x1F, 0b11, -0x1, 1_000, 089, +5, 1e3, 25921e05, .5, 5., 1.10, 1e999, 99999999999999999999, 0x, _1,
 1e+06, -2.5e+07, 1.2345678901234568e+18, 1e+20, 1e+21, 0.0,
 yes, No, on, OFF, y, N, tRUE, ~, Null, nULL, =, 12:30, 2001-01-01, 2001-12-14t21:59:43.10-05:00, '1', !!str 2,
 !!int "3", !!binary aGk=, !other 4, 1.2.3, -, 0.0.0.0]
"""
DOCUMENT = f"""\
scalars: {SCALARS}
keys: {{on: a, 0644: b, 1.5: c}}
twice: 1
twice: 2
base: &base {{a: 1, b: 1}}
merged: {{a: 0, <<: [*base, {{b: 3, c: 3}}], c: 4}}
""".replace(" -, ", " '-', ")


def test_values_mean_what_they_mean_to_helm(helm, tmp_path):
    chart = write_chart(tmp_path / "chart", 'kind: X\nvalue: {{ .Files.Get "in.yaml" | fromYaml | toJson | quote }}\n')
    (chart / "in.yaml").write_text(DOCUMENT)
    of_helm = json.loads(load(ok(run("helm", "template", chart)).stdout)[0]["value"])
    assert json.dumps(parse(DOCUMENT).value, sort_keys=True) == json.dumps(of_helm, sort_keys=True)


FORMS = {
    "plain": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "BOM in a later file": lambda text: text.replace("---\n# Source", "---\n\ufeff# Source"),
    "no first separator": lambda text: text.removeprefix("---\n"),
    "no final newline": lambda text: text + "---\nkind: X",
    "comment-only and empty documents": lambda text: "# nothing\n---\n---\n# Source: empty.yaml\n\n" + text + "---",
    "separator with a comment": lambda text: text.replace("---\napi", "--- # first\napi"),
    "end marker": lambda text: text.replace("---\n# Source", "...\n---\n# Source"),
    "trailing spaces": lambda text: text.replace(":\n", ":  \n").replace("Deployment\n", "Deployment \n"),
    "quoted kind": lambda text: text.replace("kind: Deployment", "\"kind\": 'Deployment' # the workload"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_stream_gains_the_same_lines_and_keeps_all_others(form):
    clean = ok(postrender(SETTINGS + DEPLOYMENT)).stdout
    added = "".join(line for line in clean.splitlines(True) if line not in (SETTINGS + DEPLOYMENT).splitlines(True))
    text = form(SETTINGS + DEPLOYMENT)
    added = added.replace("\n", "\r\n") if "\r" in text else added
    output = ok(postrender(text)).stdout
    assert "checksum.postrender/configmap-settings" in added
    assert added in output
    assert output.replace(added, "") == text


def test_json_stays_json():
    output = ok(postrender(SETTINGS + "---\n" + json.dumps(workload(pod=reading()), indent=2))).stdout
    assert list(checksums(json.loads(output.removeprefix(SETTINGS + "---\n")))) == ["configmap-settings"]


def test_the_items_of_a_list_are_objects():
    (result,) = rendered([{"apiVersion": "v1", "kind": "List", "items": [configmap(), workload(pod=reading())]}])
    assert list(checksums(result["items"][1])) == ["configmap-settings"]


def test_an_object_with_only_a_generate_name_gets_checksums():
    nameless = workload(pod=reading()) | {"metadata": {"generateName": "web-"}}
    assert checksums(rendered([configmap(), nameless], previous=[configmap(), nameless])[1])


def test_empty_input_gives_empty_output():
    assert ok(postrender("")).stdout == ""


def test_documents_that_no_pass_needs_are_not_built():
    stream = Stream(text_of([obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", "x"), configmap()]))
    stream.select({"ConfigMap"})
    stream.check()
    assert [document._resources is None for document in stream.documents] == [True, False]


WITH_WHOLE_FLOATS = """\
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec: {activeDeadlineSeconds: 1e+06, containers: [{name: main, image: app, resources: {limits: {cpu: 1.0}}}]}
---
apiVersion: example.com/v1
kind: Limit
metadata: {name: main}
spec: {bytes: [1.048576e+06, 1.2345678901234568e+18]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {postrender/depends-on: limit/main}}
spec: {template: {spec: {containers: [{name: main, image: app}]}}}
"""


def test_a_whole_float_keeps_the_suffix_and_the_checksum_that_users_have_stored():
    migration, _, web = rendered(WITH_WHOLE_FLOATS, "--offline", "--always-rename")
    assert migration["metadata"]["name"] == "migrate-492fd0d1"
    assert checksums(web) == {"limit-main": "1c6281713a98ad3512f12e19e97f3414"}
