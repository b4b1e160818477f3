"""One line with postrender's options and Helm's flags."""

import os
import shlex
from pathlib import Path

import pytest
from support.commands import POSTRENDER, load, ok, run, write_program
from support.objects import configmap
from support.release import write_chart

from postrender.cli.arguments import parse
from postrender.errors import Error
from postrender.manifest.as_stored import pruned_fields


@pytest.mark.parametrize(
    ("line", "for_helm", "is_quiet"),
    [
        ("upgrade rel chart --quiet --atomic", "--atomic", True),
        (
            "--quiet -n plan upgrade --set a=b -if v.yaml rel chart",
            "--namespace=plan --set=a=b --install --values=v.yaml",
            True,
        ),
        ("upgrade rel chart --description --quiet", "--description=--quiet", False),
        (
            "upgrade rel chart --version 1.2 -o json --server-side true",
            "--version=1.2 --output=json --server-side=true",
            False,
        ),
        ("upgrade rel chart --of-the-future 5 --timeout 1m", "--of-the-future=5", False),
        ("upgrade --post-renderer postrender --post-renderer-args --quiet -- rel chart", "", True),
        ("plan --version 1.2 rel chart -o json --dry-run", "--version=1.2 --dry-run", False),
        ("upgrade rel chart --ignore-unused --diff --quiet", "", True),
    ],
)
def test_each_word_goes_to_one_program(line, for_helm, is_quiet):
    options, helm = parse(line.split())
    assert (options.release, helm.names, options.quiet) == ("rel", ["rel", "chart"], is_quiet)
    assert helm.flag_words == for_helm.split()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("upgrade rel", "needs RELEASE and CHART"),
        ("rollback", "needs RELEASE"),
        ("rollback rel last", "a revision's number"),
        ("upgrade rel chart --set a=b hunter2", "too many arguments"),
        ("upgrade --of-the-future hunter2 rel chart", "--flag=value"),
        ("upgrade rel chart --description", "needs a value"),
        ("upgrade -- rel --dry-run", "cannot start with a dash"),
        ("upgrade rel chart --release=other", "another release"),
        ("upgrade rel chart --dry-run hunter2", "too many arguments"),
        ("upgrade rel chart --diff", "only for plan"),
        ("rollback rel --before=cat", "--before is only for"),
        ("verify --release=rel --report=a.json", "--report is only for"),
        ("verify --release=rel --fail-on=warning", "--fail-on is only for"),
        ("upgrade rel chart --verify-options=--recreate", "in --verify-options, --recreate is only for"),
        ("upgrade rel chart --verify-options=-nother", "--namespace cannot be for the final verify alone"),
        ("upgrade rel chart --verify-options=-omarkdown", "only for plan"),
        ("plan rel chart --offline", "exclude each other"),
        ("plan --upgrade-crds", "needs the chart"),
    ],
)
def test_an_unclear_line_is_refused(line, message):
    with pytest.raises(Error, match=message) as refusal:
        parse(line.split())
    assert "hunter2" not in str(refusal.value)


@pytest.mark.both_helms
def test_values_may_come_from_pipes_and_are_not_printed(helm):
    write_chart(Path("chart"), [configmap(data={"all": "{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}"})])
    flags = "-f - -f <(echo 'b: 2') --set-file c=<(printf 3) --set d=hunter2 --kube-token hunter2"
    result = ok(run("bash", "-c", f"{shlex.quote(POSTRENDER)} template rel chart {flags}", stdin="a: 1"))
    assert load(result.stdout)[0]["data"] == {"all": "123"}
    assert "hunter2" not in result.stderr


@pytest.mark.both_helms
def test_the_users_plugins_still_work_and_stay_as_they_are(helm):
    plugins = Path(os.environ["HELM_PLUGINS"])
    (plugins / "vault").mkdir(parents=True)
    (plugins / "vault/plugin.yaml").write_text(
        "{name: vault, version: 1.0.0, downloaders: [{command: get, protocols: [vault]}]}"
    )
    write_program(plugins / "vault/get", "echo 'a: fetched'")
    write_chart(Path("chart"), [configmap(data={"a": "{{ .Values.a }}"})])
    before = sorted(plugins.iterdir())
    assert "fetched" in ok(run(POSTRENDER, "template", "rel", "chart", "-f", "vault://values")).stdout
    assert sorted(plugins.iterdir()) == before


@pytest.mark.both_helms
def test_a_mistyped_option_that_helm_refuses_gets_a_suggestion(helm):
    write_chart(Path("chart"), [configmap()])
    result = run(POSTRENDER, "template", "rel", "chart", "--profil=k3s", "--skip-crds")
    assert result.returncode == 1
    assert [line for line in result.stderr.splitlines() if "did you mean" in line] == [
        'postrender: --profil went to Helm; did you mean "--profile"?'
    ]


@pytest.mark.both_helms
def test_a_chart_may_render_nothing(helm):
    assert load(ok(run(POSTRENDER, "template", "rel", write_chart(Path("chart"), ""))).stdout) == []


def test_a_wrapper_may_have_a_short_flag_that_helm_has_too(helm):
    chart = write_chart(Path("chart"), [configmap()])
    assert load(ok(run(POSTRENDER, "template", "rel", chart, "--helm=nice -n 5 helm")).stdout) == [configmap()]


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_wrapper_that_takes_postrenders_place_is_noticed(helm):
    write_program("wrapper", '[ "$1" = template ] && exec helm template rel chart; exec helm "$@"')
    result = run(POSTRENDER, "template", "rel", write_chart(Path("chart"), [configmap()]), "--helm=./wrapper")
    assert result.returncode == 2 and "Helm did not run postrender" in result.stderr


KEEPS = {"x-kubernetes-preserve-unknown-fields": True}


@pytest.mark.parametrize(
    ("schema", "spec", "lost"),
    [
        ({"properties": {"a": {}}}, {"a": 1, "b": 2}, {"spec.b"}),
        (KEEPS, {"a": {"b": 1}}, set()),
        (KEEPS | {"properties": {"a": {"properties": {}}}}, {"a": {"b": 1}, "c": 1}, {"spec.a.b"}),
        ({"items": {"properties": {"a": {}}}}, [{"a": 1}, {"b": 1}], {"spec[].b"}),
        ({"additionalProperties": {"properties": {}}}, {"hunter2": {"a": 1}}, {"spec.*.a"}),
        ({"x-kubernetes-embedded-resource": True}, {"kind": "A", "metadata": {"name": "a"}, "b": 1}, {"spec.b"}),
    ],
)
def test_the_fields_that_a_new_crd_would_drop(schema, spec, lost):
    resource = {"apiVersion": "a/v1", "kind": "A", "metadata": {"name": "a"}, "spec": spec}
    assert pruned_fields(resource, {"properties": {"spec": schema}}) == lost
