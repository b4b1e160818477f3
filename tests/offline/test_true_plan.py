"""The plan leaves out nothing that matters, and shows no Secret."""

from pathlib import Path

import pytest
from support.commands import findings, ok, postrender, run, text_of
from support.objects import (
    binding,
    claim,
    configmap,
    container,
    crd,
    hook,
    job,
    obj,
    pod_spec,
    reading_secret,
    workload,
)
from support.release import write_chart


def of_type(wanted, found):
    return sorted(each["object"]["kind"] for each in found if each["type"] == wanted)


def test_each_deletion_is_listed_and_those_that_lose_data_block():
    lossy = [crd("example.com", "Widget"), obj("v1", "Namespace", "shop"), claim()]
    old = [configmap(), configmap("old"), *lossy]
    kinds = [each["kind"] for each in lossy]
    found = findings([configmap()], previous=old)
    assert (of_type("delete", found), of_type("block", found)) == (["ConfigMap", *kinds], kinds)
    ok(postrender([configmap()], *(f"--allow-delete={kind.lower()}/*" for kind in kinds), previous=old))


def test_what_is_kept_renamed_or_a_hook_is_no_deletion():
    kept = configmap("kept", annotations={"helm.sh/resource-policy": "keep"})
    old = [kept, binding(), job(annotations=hook("pre-upgrade")), configmap()]
    assert of_type("delete", findings([binding("edit"), configmap(namespace="shop")], "-nshop", previous=old)) == []


@pytest.mark.parametrize(("command", "prints"), [((), False), (("plan",), True)], ids=["filter", "plan"])
def test_fail_on_exits_1_for_any_of_its_types_and_for_no_other(command, prints):
    def outcome(*types):
        flags = (f"--fail-on={each}" for each in types)
        return postrender([binding("edit")], *command, *flags, previous=[binding(), configmap()])

    assert outcome("hold").returncode == 0
    assert outcome("rename").returncode == 1
    failed = outcome("hold", "delete")
    assert (failed.returncode, bool(failed.stdout)) == (1, prints)
    assert "ConfigMap/settings" in failed.stdout + failed.stderr
    assert 'did you mean "delete"' in outcome("delet").stderr


def test_every_held_field_is_listed():
    def variant(number, **spec):
        return job(pod=pod_spec(*(container(f"c{each}", f"app:{number}") for each in range(7))), **spec)

    old, new = variant(1, parallelism=2), variant(2, completions=3)
    plan = ok(postrender([new], "plan", "--strategy=Job/migrate=hold", previous=[old])).stdout
    assert (plan.count(".image: "), plan.count("spec.completions")) == (7, 1)


FORMS = [
    "$p | quote",
    "$p | squote | quote",
    "$p | toJson",
    "$p | toJson | quote",
    "$p | toYaml",
    "$p | urlquery",
    "$p | b64enc",
    "$p | b64enc | b64enc",
    "$p | b64enc | urlquery",
    'printf "u:%s" $p | b64enc',
    'printf "user:%s!" $p | b64enc',
    'printf "usr:%s" $p | b64enc',
    'dict "p" $p | toJson | b64enc',
]


@pytest.mark.parametrize("password", ["Tulip7&Maple9", 'Tu"lip\\7 <é>/+?', "Tulip7's: \a#x", "Tulip7"])
@pytest.mark.parametrize("form", FORMS)
def test_a_secrets_value_stays_hidden_however_the_chart_repeats_it(form, password):
    app = workload(pod=reading_secret())
    app["spec"]["template"]["metadata"]["annotations"] = {"copy": "COPY"}
    login = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\ndata: {password: {{ $p | b64enc }} }\n"
    text = text_of([app]).replace("COPY", f"{{{{ {form} }}}}")
    chart = write_chart(Path("chart"), f"{{{{ $p := .Values.p }}}}\n{login}{text}")
    manifests = ok(run("helm", "template", chart, f"--set-literal=p={password}")).stdout
    (shown,) = (line for line in ok(postrender(manifests, "plan", "--diff")).stdout.splitlines() if "copy:" in line)
    assert shown.partition("copy:")[2].strip(" \"'\\") == "(hidden)"
