"""The object that takes the place of a live one.

It changes the immutable fields and nothing else, and the upgrade does the rest. Otherwise a new database image
would start before the backup hook, and pods would get the new checksum with the old config.
"""

from copy import deepcopy

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule
from postrender.kube.pods import as_controller
from postrender.manifest.pointer import Object, get, get_list, get_map, get_text, join
from postrender.manifest.resource import Resource
from postrender.recreate.batch import PodRevision, Replacement
from postrender.recreate.labels import POD_LABELS, relabelled
from postrender.upgrade.changes import comparable
from postrender.upgrade.decisions import Recreate

_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences", "finalizers")
_TEMPLATE_HASH = "/spec/selector/matchLabels/pod-template-hash"


def creatable(live: Object, rules: list[ImmutableRule]) -> Resource:
    """The live object, less what the server filled in and would refuse."""
    data = deepcopy({key: value for key, value in live.items() if key != "status"})
    data["metadata"] = {key: value for key, value in data["metadata"].items() if key in _KEPT_METADATA}
    resource = Resource(data)
    for pointer in () if get(data, "/spec/manualSelector") else first_set(rule.generated for rule in rules) or ():
        resource.put(pointer, None)
    return resource


def with_new_fields(live: Object, decision: Recreate, labels: Object) -> Object:
    """A copy of the live object, with the chart's immutable fields and the given changes to its pod labels."""
    result = creatable(live, decision.rules)
    wanted = comparable(decision.resource)
    result.put("/apiVersion", wanted.get("apiVersion"))
    for pointer in decision.fields:
        result.put(pointer, get(wanted, pointer))
    for key in (first_set(rule.required_keys for rule in decision.rules) or {}).get(get_text(wanted, "/type"), ()):
        if key not in get_map(result.data, "/data"):
            result.put(join("/data", key), get_map(wanted, "/data").get(key))
    if labels:
        result.put(POD_LABELS, relabelled(get_map(result.data, POD_LABELS), labels))
    return result.data


def first_form(replacement: Replacement) -> Resource:
    """The object as it is created: paused, and with the oldest template that its pods have."""
    result = Resource(deepcopy(replacement.target))
    for pointer, value in replacement.pause_fields.items():
        result.put(pointer, value)
    if replacement.pod_revisions:
        result.put("/spec/template", template_of(replacement.pod_revisions[0], replacement))
    return result


def template_of(revision: PodRevision, replacement: Replacement) -> Object:
    metadata = get_map(revision.template, "/metadata")
    labels = relabelled(get_map(metadata, "/labels"), replacement.label_changes)
    return revision.template | {"metadata": metadata | {"labels": labels}}


def restorable_endpoints(replacement: Replacement) -> Resource:
    result = creatable(replacement.endpoints, [])
    owners = [each for each in get_list(result.data, "/metadata/ownerReferences") if each["uid"] != replacement.uid]
    result.put("/metadata/ownerReferences", owners or None)
    return result


def new_replica_set(old: Object, deployment: Resource, labels: Object) -> Object:
    """It keeps its name and hash, so its pods are its own again and the Deployment finds nothing to roll."""
    result = creatable(old, [])
    result.put("/metadata/ownerReferences", [as_controller(deployment)])
    result.put("/metadata/finalizers", None)
    result.put("/spec/selector", get(deployment.data, "/spec/selector"))
    result.put(_TEMPLATE_HASH, get(old, _TEMPLATE_HASH))
    for pointer in ("/metadata/labels", POD_LABELS):
        result.put(pointer, relabelled(get_map(old, pointer), labels))
    return result.data
