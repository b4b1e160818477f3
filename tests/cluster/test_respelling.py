"""Any chart that is upgraded twice changes nothing the second time, however it spells its text."""

import json
from itertools import product
from textwrap import indent

import pytest
from support.commands import checksums, ok, text_of
from support.objects import crd, pod_spec, workload

# Each is the body of a block scalar.
TEXTS = [
    "one\n",
    "one\ntwo\n\n",
    "one\n\n\ntwo\n\n\n",
    "until ready; do\n  sleep 1;\ndone;\nmigrate\n",
    "one\n\n  two\n\n\tthree\n  four\n\n",
    "  one\ntwo\nthree\n",
    "\n\none\n  two\n",
    "one \ntwo \n\n",
    "one\n  \n",
    "é 😀\n  " + "word " * 30 + "end\n# no comment\n",
]
HEADERS = ["|", "|-", "|+", ">", ">-", ">+"]
QUOTED = ['"one\\n\\n"', '"one\\n  two\\n\\n\\n"', "'one\n\n\n  two\n\n  '", "one\n\n  two"]
SPELLINGS = [
    f"{header}2\n{indent(text, '  ', lambda line: line != chr(10))}" for header, text in product(HEADERS, TEXTS)
]
SPELLINGS += [text + "\n" for text in QUOTED]

# The text stands in the middle of each object and at its end, where Helm 4 treats it differently.
CONFIG = "apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\nimmutable: true\n{field}:\n{values}"
JOB = """apiVersion: batch/v1
kind: Job
metadata: {{name: {name}}}
spec:
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: app:1
        args:
{values}"""
WIDGET = """apiVersion: {group}/v1
kind: Widget
metadata: {{name: {name}, annotations: {{postrender/on-immutable-change: rename}}}}
spec:
{values}"""


def chart_of(spellings, group):
    def entries(depth, text, *leads):
        return "".join(indent(f"{lead} {text}", " " * depth, lambda line: line != "\n") for lead in leads)

    documents = []
    for number, text in enumerate(spellings):
        name, values = f"text-{number}", entries(2, text, "a:", "b:")
        documents += [
            JOB.format(name=name, values=entries(8, text, "-", "-")),
            [
                CONFIG.format(kind="ConfigMap", field="data", name=name, values=values),
                CONFIG.format(kind="Secret", field="stringData", name=name, values=values),
            ][number % 2],
        ]
        documents += [WIDGET.format(group=group, name=name, values=values)] * (number % 3 == 0)
    return "".join(f"---\n{document}" for document in documents)


@pytest.mark.both_helms
@pytest.mark.parametrize("adopts", [False, True], ids=["installed with postrender", "installed without"])
def test_an_unchanged_chart_changes_nothing(release, adopts):
    group, frozen = f"{release.namespace}.example.com", {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    texts = {key: {"type": "string"} for key in "ab"}
    release.cluster.apply(crd(group, "Widget", {"type": "object", "properties": texts} | frozen))

    def objects():
        found = release.get(f"jobs,configmaps,secrets,widgets.{group}", "-l", "app.kubernetes.io/managed-by=Helm")
        return {(each["kind"], each["metadata"]["name"]): each["metadata"]["uid"] for each in found}

    chart = chart_of(SPELLINGS, group)
    ok(release.upgrade(chart, plain=adopts))
    before = objects()
    assert len(before) > 2 * len(SPELLINGS)
    for _ in range(2):
        assert ok(release.upgrade(chart)).stderr == ""
    assert objects() == before


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_an_unchanged_secret_keeps_its_checksum(release, helm):
    chart = ""
    volumes = []
    for number, text in enumerate(SPELLINGS):
        values = "".join(indent(f"{key}: {text}", "  ", lambda line: line != "\n") for key in "ab")
        for name, annotations in ((f"text-{number}", ""), (f"hook-{number}", "helm.sh/hook: pre-upgrade")):
            metadata = f"metadata:\n  name: {name}\n  annotations: {{{annotations}}}\n"
            chart += f"---\napiVersion: v1\nkind: Secret\n{metadata}stringData:\n{values}"
            volumes.append({"name": name, "secret": {"secretName": name}})
    chart = text_of([workload(pod=pod_spec(volumes=volumes), replicas=0)]) + chart
    ok(release.upgrade(chart, "--no-hooks"))
    installed = checksums(release.get("deployment/web"))
    assert len(installed) == 2 * len(SPELLINGS)
    ok(release.upgrade(chart, "--no-hooks"))
    assert checksums(release.get("deployment/web")) == installed


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_a_custom_resource_with_no_strategy_is_not_refused_for_its_spelling(release):
    group, frozen = f"{release.namespace}.example.com", {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    release.cluster.apply(crd(group, "Widget", {"type": "object", "properties": {"a": {"type": "string"} | frozen}}))
    chart = f"apiVersion: {group}/v1\nspec:\n  a: >\n    one\n      two\nkind: Widget\nmetadata: {{name: w}}\n"
    for plain in (True, False, False):
        ok(release.upgrade(chart, plain=plain))
    assert release.get(f"widgets.{group}/w")["spec"] == {"a": "one\n  two\n"}


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_a_real_change_to_such_text_still_renames_once(release):
    def upgrade(script):
        ok(release.upgrade(JOB.format(name="migrate", values=indent(f"- >+\n  {script}\n    --all\n\n", " " * 8))))
        (job,) = release.get("jobs")
        assert script in json.dumps(job["spec"])
        return job["metadata"]["uid"]

    assert upgrade("first") != upgrade("second") == upgrade("second")
