"""Compares a chart's CRDs with the cluster's, checks that a new form loses nothing, and applies those of crds/."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.helm.command_line import Flag
from postrender.helm.crds import CRD, CrdChange
from postrender.helm.ownership import RELEASE_NAME
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason, why_refused
from postrender.kube.managed_fields import is_helm, is_kubectl, managers_of
from postrender.kube.waiting import wait_for
from postrender.manifest.as_stored import pruned_fields
from postrender.manifest.differences import is_same, merge_patch
from postrender.manifest.pointer import Object, get, get_list, get_map, get_text, join
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.scalars import decode_base64
from postrender.manifest.stream import Stream
from postrender.problems import UPGRADE_CRDS, Fix, Problem, Severity, pattern_of, warning
from postrender.recreate.writer import Writer
from postrender.upgrade.model import Review
from postrender.words import listed

_SCHEMA = "/schema/openAPIV3Schema"
_CONVERSION = "/spec/conversion"
_WEBHOOK = "/spec/conversion/webhook/clientConfig"
_KEEPS_ALL = "/spec/preserveUnknownFields"  # true only in a CRD that was first made as v1beta1
_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
# The server does not store these keys of a CRD if their value is empty or false.
_LEFT_OUT_IF_EMPTY = frozenset({
    "additionalPrinterColumns", "categories", "deprecated", "description", "enum", "exclusiveMaximum",
    "exclusiveMinimum", "format", "nullable", "pattern", "preserveUnknownFields", "priority", "properties", "required",
    "shortNames", "title", "uniqueItems", "x-kubernetes-embedded-resource", "x-kubernetes-int-or-string",
})  # fmt: skip


# Comparing and applying crds/.


def compare_crds(crds: list[Resource], cluster: Cluster, applies_new: bool, applies_changed: bool) -> list[CrdChange]:
    """Returns a change for each of the chart's CRDs that the cluster lacks, or has in another form."""

    def compare(crd: Resource) -> CrdChange | None:
        stored = Resource(cluster.get(crd.ref) or {})
        live = _content(stored) if stored.uid else None
        new = _wanted(crd, stored)
        if live and is_same(new.data, live.data):
            return None
        refusal = None
        try:  # only the server knows all that it fills in and drops
            dry_run = cluster.dry_run
            result = dry_run.patch(new.ref, merge_patch(live.data, new.data)) if live else dry_run.create(new.data)
            new = _content(Resource(result))
        except ApiError as error:
            refusal = error
        if live and is_same(new.data, live.data):
            return None
        return CrdChange(new, live, applies_changed if live else applies_new, refusal)

    return [change for change in in_parallel(compare, crds) if change]


def apply_crd(change: CrdChange, cluster: Cluster) -> None:
    """A patch, and no server-side apply, which would leave each field that another manager has set."""
    writer = Writer(cluster.discovery)
    if change.live:
        writer.patch(change.new.ref, merge_patch(change.live.data, change.new.data))
    else:
        writer.create_as_helm(change.new.data)


def wait_until_established(crd: Resource, cluster: Cluster) -> None:
    def is_established() -> bool:
        conditions = get_list(cluster.get(crd.ref), "/status/conditions")
        return any(get(each, "/type") == "Established" and get(each, "/status") == "True" for each in conditions)

    wait_for(is_established, f"{crd.label} was applied, but the server does not establish it")


def _content(crd: Resource) -> Resource:
    """Returns a copy with only the parts that a chart sets."""
    metadata = {"name": crd.name, "labels": crd.labels, "annotations": crd.annotations}
    data = {"apiVersion": crd.ref.api_version, "kind": CRD, "metadata": metadata, "spec": get_map(crd.data, "/spec")}
    return Resource(deepcopy(data))


def _wanted(crd: Resource, live: Resource) -> Resource:
    """Returns the chart's CRD as the server would store it, with what the live one has to keep."""
    new = Resource(_without_empty(_content(crd).data))
    _keep_what_operators_set(new, live)
    kind = get_text(new.data, "/spec/names/kind")
    defaults: Object = {
        "/spec/names/singular": kind.lower(),
        "/spec/names/listKind": f"{kind}List",
        f"{_CONVERSION}/strategy": "None",
    }
    if get(new.data, f"{_WEBHOOK}/service"):
        defaults[f"{_WEBHOOK}/service/port"] = 443
    for pointer, value in defaults.items():
        new.put(pointer, get(new.data, pointer) or value)
    return new


def _without_empty(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_empty, value))
    if not isinstance(value, dict):
        return value
    return {
        key: child if key in ("default", "example", "labels", "annotations") else _without_empty(child)
        for key, child in value.items()
        if child is not None and (child or key not in _LEFT_OUT_IF_EMPTY)
    }


def _keep_what_operators_set(new: Resource, live: Resource) -> None:
    """Keeps the labels, annotations and conversion webhook that did not come from an earlier form of the chart."""
    for place in ("/metadata/labels", "/metadata/annotations"):
        for key, value in get_map(live.data, place).items():
            managers = managers_of(live, pointer := join(place, key))
            # If a release has the CRD among its templates, Helm's marks on it have to stay.
            is_from_crds = managers and all(map(is_helm, managers)) and RELEASE_NAME not in live.annotations
            if not is_from_crds and get(new.data, pointer) is None:
                new.put(pointer, value)
    # Whoever has set the group has installed the CRD. An operator only adds its own webhook to it.
    operators = managers_of(live, f"{_CONVERSION}/webhook") - managers_of(live, "/spec/group")
    if not get(new.data, _CONVERSION) and any(not (is_helm(each) or is_kubectl(each)) for each in operators):
        is_theirs = not operators.isdisjoint(managers_of(live, f"{_CONVERSION}/strategy"))
        new.put(_CONVERSION, get(live.data, _CONVERSION) if is_theirs else None)
    # A chart leaves the certificate out, or has a blank one, for cert-manager or the operator to fill in.
    if get(new.data, _WEBHOOK) and not decode_base64(get_text(new.data, f"{_WEBHOOK}/caBundle")).strip():
        new.put(f"{_WEBHOOK}/caBundle", get(live.data, f"{_WEBHOOK}/caBundle"))


# The checks.


def check_crds_folder(stream: Stream, context: Context, cluster: Cluster) -> Iterator[Problem | Finding]:
    """Yields what speaks against applying the CRDs of crds/, or a warning that they stay as they are."""
    if why := context.why_crds_are_unknown:
        yield Finding(FindingType.NOTE, None, f"the chart's crds/ folder is not compared with the cluster: {why}")
    changes = context.crds or ()
    if context.options.upgrade_crds:
        for change in changes:
            if problem := _why_not_applied(change, stream, context, cluster):
                yield problem
            elif change.refusal:  # it is not permitted, and a plan is often made by a user who may only read
                severity = Severity.WARNING if context.options.is_plan else Severity.BLOCK
                yield Problem(change.new, "you may not apply it, so the server has not checked it", severity=severity)
    elif left := [change for change in changes if not change.is_applied]:
        message = "Helm never upgrades a chart's crds/ folder, so this upgrade does not apply these CRDs"
        details = tuple(f"{each.new.name}: {'changed' if each.live else 'new'}" for each in left)
        skips = context.helm_line and context.helm_line.is_on(Flag.SKIP_CRDS)
        fixes = () if skips or any(_other_release(each, context) for each in left) else (UPGRADE_CRDS,)
        yield Problem(None, message, details=details, fixes=fixes, severity=Severity.WARNING)


def check_templated_crds(review: Review, cluster: Cluster) -> Iterator[Problem]:
    """Yields a problem for each CRD among the manifests whose new schema would drop stored fields."""
    context, ignored = review.context, review.ignored
    for new in review.stream.select({CRD}):
        if new.hooks or new in ignored:
            continue
        try:
            live = context.live_version(new)
            if live and (problem := _data_loss(new, live, context, cluster, review.stream)):
                yield problem
        except ApiError as error:
            yield warning(new, f"its new schema may drop fields that stored objects have: postrender {error}")


def _why_not_applied(change: CrdChange, stream: Stream, context: Context, cluster: Cluster) -> Problem | None:
    new, live, refusal = change.new, change.live, change.refusal
    if release := _other_release(change, context):
        return Problem(new, f"it belongs to the release {release}; upgrade that, and not this CRD")
    stored_versions = get_list(cluster.get(new.ref), "/status/storedVersions")
    if dropped := [each for each in stored_versions if each not in _versions(new)]:
        return Problem(new, f"it drops the version {', '.join(dropped)}, in which objects may still be stored")
    if refusal and refusal.reason is not Reason.NOT_PERMITTED:
        fields = tuple(cause.field for cause in refusal.causes)
        return Problem(new, f"the server refuses it: {why_refused(refusal)}", details=fields)
    if not live:
        return None
    if problem := _ends_version_in_use(new, live, stream, context):
        return problem
    try:
        return _data_loss(new, live, context, cluster)
    except ApiError as error:
        message = f"its new schema may drop fields that stored objects have: postrender {error}"
        return warning(new, message) if context.options.is_plan else Problem(new, message, fixes=(_let_go(new),))


def _other_release(change: CrdChange, context: Context) -> str | None:
    """Returns the name of another release that has the CRD among its templates."""
    if change.live and not context.baseline.owner.owns(change.live):
        return change.live.annotations.get(RELEASE_NAME)
    return None


def _ends_version_in_use(new: Resource, live: Resource, stream: Stream, context: Context) -> Problem | None:
    """Helm looks up each object of the stored manifest before it upgrades, rolls back or uninstalls."""
    group, kind = get_text(live.data, "/spec/group"), get_text(live.data, "/spec/names/kind")
    ended = {f"{group}/{name}" for name in _served(live) - _served(new)}

    def users(streams: list[Stream]) -> list[Resource]:
        return [each for stream in streams for each in stream.select({kind}) if each.ref.api_version in ended]

    if stored := users(context.baseline.streams):
        return Problem(
            new,
            f"it stops serving {stored[0].ref.api_version}, in which the release has stored "
            f"{listed(each.label for each in stored)}. Helm could then neither upgrade nor uninstall the release. "
            "First upgrade to a version of the chart that still serves it, but whose objects use a newer one",
        )
    if rendered := users([stream]):
        return Problem(new, f"it stops serving {rendered[0].ref.api_version}, which {rendered[0].label} still uses")
    return None


def _data_loss(
    new: Resource, live: Resource, context: Context, cluster: Cluster, applied_with: Stream | None = None
) -> Problem | None:
    """Reads the stored objects if the schema loses a field. Raises ApiError if they cannot be read.

    If Helm applies the CRD with other manifests, a field that those remove from the chart's own object is no loss.
    """
    if any(pattern.matches(new) for pattern in context.options.allow_delete):
        return None
    kind = get_text(live.data, "/spec/names/kind")
    streams = [applied_with, *context.baseline.streams] if applied_with else [Stream("")]
    manifests = [Index(each.select({kind}), context.namespace) for each in streams]
    lost: dict[str, str] = {}  # each field, with one object that has it
    for stored, schema in _objects_to_prune(new, live, cluster):
        found = (each.find(kind, stored.chart_name, stored.namespace) for each in manifests)
        now, *before = (pruned_fields(each.data, schema) if each else set() for each in found)
        for field in pruned_fields(stored.data, schema) - (set[str]().union(*before) - now):
            lost.setdefault(field, f"{kind}/{stored.name}")
    if not lost:
        return None
    details = tuple(f"{field}, as in {example}" for field, example in sorted(lost.items()))
    message = "its new schema would drop fields that stored objects have"
    return Problem(new, message, details=details, fixes=(_let_go(new),))


def _objects_to_prune(new: Resource, live: Resource, cluster: Cluster) -> Iterator[tuple[Resource, Object]]:
    """Yields what users have stored in each object, with each new schema that may drop some of it."""
    group, kind = get_text(live.data, "/spec/group"), get_text(live.data, "/spec/names/kind")
    starts_to_prune = get(live.data, _KEEPS_ALL) and not get(new.data, _KEEPS_ALL)
    for name, old in _versions(live).items():
        old_schema = get_map(old, _SCHEMA)
        schemas = [each for each in _new_schemas(name, old, new) if starts_to_prune or _may_prune(old_schema, each)]
        if not (schemas and old.get("served")):
            continue
        for data in cluster.in_all_namespaces(ObjectRef(f"{group}/{name}", kind)):
            if get(old, "/subresources/status") is not None:  # its operator writes the status anew
                data.pop("status", None)
            stored = Resource(_without_defaults(data, old_schema))
            yield from ((stored, schema) for schema in schemas)


def _let_go(crd: Resource) -> Fix:
    return Fix("let the data go", allow_delete=pattern_of(crd))


def _new_schemas(name: str, old: Object, new: Resource) -> list[Object]:
    """Returns the schemas by which the server will prune the objects of one live version."""
    versions = _versions(new)
    pruning = [versions[name]] if name in versions else []
    if old.get("storage") and get_text(new.data, f"{_CONVERSION}/strategy") != "Webhook":
        # With no conversion, the next write also prunes an object by the schema of the new storage version.
        pruning += [each for each in versions.values() if each.get("storage")]
    return [get_map(each, _SCHEMA) for each in pruning]


def _may_prune(old: Object, new: Object) -> bool:
    """Whether the new schema may drop a field that the old one keeps."""
    if old == new:
        return False
    had, has = get_map(old, "/properties"), get_map(new, "/properties")
    takes_any_key = old.get(_KEEPS_UNKNOWN) or old.get("additionalProperties") is True
    if had.keys() - has.keys() or (takes_any_key and (has.keys() - had.keys() or not new.get(_KEEPS_UNKNOWN))):
        return True
    if old.get("additionalProperties") and not new.get("additionalProperties"):
        return True
    below = [(get_map(old, key), get_map(new, key)) for key in ("/items", "/additionalProperties")]
    return any(_may_prune(*pair) for pair in [*below, *((had[name] or {}, has[name] or {}) for name in had)])


def _without_defaults(value: Any, schema: Object) -> Any:
    """Leaves out the fields that have their schema's default, since the server fills those in when they are read."""
    if isinstance(value, list):
        return [_without_defaults(item, get_map(schema, "/items")) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key, child in value.items():
        below = get_map(schema, "/properties").get(key) or get_map(schema, "/additionalProperties")
        chosen = _without_defaults(child, below)
        if "default" not in below or chosen != _without_defaults(below["default"], below):
            result[key] = chosen
    return result


def _versions(crd: Resource) -> dict[str, Object]:
    return {get_text(each, "/name"): each for each in get_list(crd.data, "/spec/versions")}


def _served(crd: Resource) -> set[str]:
    return {name for name, version in _versions(crd).items() if get(version, "/served")}
