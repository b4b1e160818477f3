"""Rehearses and applies the CRDs of a chart's crds/ folder."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from postrender.config.settings import ObjectPattern
from postrender.helm.ownership import RELEASE_NAME, Owner
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError
from postrender.kube.waiting import wait_for
from postrender.manifest.as_stored import pruned_fields
from postrender.manifest.pointer import Object, get, get_list, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.problems import Fix, Problem, pattern_of
from postrender.recreate.writer import Writer

_SCHEMA = "/schema/openAPIV3Schema"


class NewCrds(NamedTuple):
    changed: list[Resource]
    blocks: list[Problem]


def review_crds(
    definitions: list[Resource], cluster: Cluster, owner: Owner, allow_delete: Sequence[ObjectPattern]
) -> NewCrds:
    """It only reads."""
    changed = []
    blocks = []
    # Of two with one name, Helm installs the first.
    for new in {each.name: each for each in reversed(definitions)}.values():
        live = Resource(cluster.get(new.ref) or {})
        if block := _stored_versions_block(new, live):
            blocks.append(block)
            continue
        try:
            applied = Resource(cluster.dry_run.apply(_without_status(new), force=True))
        except ApiError as error:
            fields = tuple(cause.field for cause in error.causes)
            blocks.append(Problem(new, f"the server refuses it: {error.why}", details=fields))
            continue
        if _content(applied) == _content(live):
            continue
        changed.append(new)
        if (release := live.annotations.get(RELEASE_NAME)) and not owner.owns(live):
            blocks.append(Problem(new, f"it belongs to the release {release}; upgrade that, and not this CRD"))
        elif live.uid and not any(pattern.matches(new) for pattern in allow_delete):
            blocks += _data_loss_blocks(new, applied, live, cluster)
    return NewCrds(changed, blocks)


def apply_crd(new: Resource, cluster: Cluster) -> None:
    def is_established() -> bool:
        conditions = get_list(cluster.get(new.ref), "/status/conditions")
        return any(get(each, "/type") == "Established" and get(each, "/status") == "True" for each in conditions)

    Writer(cluster.discovery).apply(_without_status(new), force=True)
    wait_for(is_established, f"{new.label} was applied, but the server does not establish it")


def _without_status(definition: Resource) -> Object:
    return {key: value for key, value in definition.data.items() if key != "status"}


def _content(definition: Resource) -> tuple[Object, Object, Object]:
    return get_map(definition.data, "/spec"), definition.labels, definition.annotations


def _versions(definition: Resource) -> dict[str, Object]:
    return {get_text(each, "/name"): each for each in get_list(definition.data, "/spec/versions")}


def _stored_versions_block(new: Resource, live: Resource) -> Problem | None:
    if dropped := [each for each in get_list(live.data, "/status/storedVersions") if each not in _versions(new)]:
        return Problem(new, f"it drops the version {', '.join(dropped)}, in which objects may still be stored")
    return None


def _data_loss_blocks(new: Resource, applied: Resource, live: Resource, cluster: Cluster) -> Iterator[Problem]:
    consent = (Fix("let the data go", allow_delete=pattern_of(new)),)
    try:
        lost = _lost_fields(applied, live, cluster)
    except ApiError as error:
        yield Problem(new, f"its schema changes, and may drop stored data: postrender {error}", fixes=consent)
        return
    if lost:
        details = tuple(f"{field}, as in {example}" for field, example in sorted(lost.items()))
        yield Problem(new, "its new schema would drop fields that stored objects have", details=details, fixes=consent)


def _lost_fields(applied: Resource, live: Resource, cluster: Cluster) -> dict[str, str]:
    """Each field, with one object that has it."""
    new_versions = _versions(applied)
    group = get_text(live.data, "/spec/group")
    kind = get_text(live.data, "/spec/names/kind")
    lost: dict[str, str] = {}
    for name, old in _versions(live).items():
        fitting = [new_versions[name]] if name in new_versions else []
        if get_text(applied.data, "/spec/conversion/strategy") != "Webhook":
            # With no conversion, the next write also prunes an object by the schema of the storage version.
            fitting += [each for each in new_versions.values() if each.get("storage") and old.get("storage")]
        schemas = [get_map(each, _SCHEMA) for each in fitting if get(each, _SCHEMA) != get(old, _SCHEMA)]
        if not (schemas and old.get("served")):
            continue
        for stored in cluster.in_all_namespaces(ObjectRef(f"{group}/{name}", kind)):
            for field in (field for schema in schemas for field in pruned_fields(stored, schema)):
                lost.setdefault(field, f"{kind}/{Resource(stored).name}")
    return lost
