"""How a chart's CRD is compared with the live one, for a user who may only read."""

import tarfile
from copy import deepcopy
from types import SimpleNamespace

import pytest
from support.objects import crd

from postrender.helm.command_line import CommandLine
from postrender.helm.crds import may_have_crds
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import Resource
from postrender.recreate.crds import compare_crds

SERVICE = {"service": {"name": "convert", "namespace": "shop"}}
CONVERSION = {"strategy": "Webhook", "webhook": {"clientConfig": SERVICE}}
CA = "/spec/conversion/webhook/clientConfig/caBundle"
INSTALLED = {"f:spec": {"f:group": {}}}
HAS_WEBHOOK = {"f:spec": {"f:conversion": {"f:strategy": {}, "f:webhook": {}}}}
HAS_BOTH = {"f:spec": INSTALLED["f:spec"] | HAS_WEBHOOK["f:spec"]}


def definition(**values):
    result = Resource(crd("example.test", "Limit"))
    for pointer, value in values.items():
        result.put(pointer, deepcopy(value))
    return result


def stored(managers=None, **values):
    live = definition(**{"/spec/conversion": {"strategy": "None"}} | values)
    live.data["spec"]["names"] |= {"singular": "limit", "listKind": "LimitList"}
    entries = [{"manager": name, "fieldsV1": fields} for name, fields in (managers or {}).items()]
    live.data["metadata"] |= {"uid": "1", "managedFields": entries}
    return live


def with_webhook(managers=None):
    port = "/spec/conversion/webhook/clientConfig/service/port"
    return stored(managers, **{"/spec/conversion": CONVERSION, port: 443, CA: "Y2VydA=="})


def refuse(*_):
    raise ApiError("patch it", Reason.NOT_PERMITTED)


CASES = {
    "the server's defaults": (definition(), stored(), False),
    "values that the server leaves out": (
        definition(**{"/spec/preserveUnknownFields": False, "/spec/names/shortNames": []}),
        stored(),
        False,
    ),
    "another's label": (definition(), stored(**{"/metadata/labels/team": "a"}), False),
    "a new short name": (definition(**{"/spec/names/shortNames": ["lim"]}), stored(), True),
    "an injected certificate": (definition(**{"/spec/conversion": CONVERSION}), with_webhook(), False),
    "a blank certificate": (definition(**{"/spec/conversion": CONVERSION, CA: "Cg=="}), with_webhook(), False),
    "a webhook that the chart has dropped": (definition(), with_webhook({"helm": HAS_BOTH}), True),
    "the same, installed by another tool": (definition(), with_webhook({"argocd": HAS_BOTH}), True),
    "an operator's own webhook": (definition(), with_webhook({"helm": INSTALLED, "operator": HAS_WEBHOOK}), False),
}


@pytest.mark.parametrize(("new", "live", "differs"), CASES.values(), ids=CASES)
def test_only_what_the_chart_changes_is_a_difference(new, live, differs):
    cluster = SimpleNamespace(get=lambda _: live.data, dry_run=SimpleNamespace(patch=refuse))
    assert bool(compare_crds([new], cluster, applies_new=False, applies_changed=False)) is differs


@pytest.mark.parametrize(("folder", "expected"), [("crds", True), ("templates", False)])
def test_a_packed_subchart_is_searched_without_helm(tmp_path, folder, expected):
    (tmp_path / "chart/charts").mkdir(parents=True)
    (tmp_path / "file").write_text("")
    with tarfile.open(tmp_path / "chart/charts/sub-1.0.0.tgz", "w:gz") as archive:
        archive.add(tmp_path / "file", f"sub/{folder}/limit.yaml")
    assert may_have_crds(None, CommandLine(["upgrade", "rel", str(tmp_path / "chart")]), "shop") is expected
