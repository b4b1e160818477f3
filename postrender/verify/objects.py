"""Whether each object of a release is in the cluster, with the fields that the release sets."""

from collections.abc import Iterable, Iterator

from postrender.config.drift import ClosedList, drift_rules
from postrender.helm.ownership import Owner
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.discovery import Schemas
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.missing_fields import MissingField, missing_fields
from postrender.manifest.pointer import get_list, get_text, is_within
from postrender.manifest.resource import ObjectRef, Resource
from postrender.verify.drift import RECONCILE, Drift, Unchecked
from postrender.verify.field_causes import FieldCauses


def check_objects(resources: Iterable[Resource], owner: Owner, cluster: Cluster) -> list[Drift | Unchecked]:
    # If a manifest has an object twice, Helm sends the last one last.
    distinct = {resource.identity(owner.namespace): resource for resource in resources}
    as_sent = [Resource(owner.marked(resource.data)) for resource in distinct.values()]
    schemas = Schemas(cluster.discovery)
    results = in_parallel(lambda resource: list(_check(resource, cluster, schemas)), as_sent)
    return [found for result in results for found in result]


def _check(resource: Resource, cluster: Cluster, schemas: Schemas) -> Iterator[Drift | Unchecked]:
    ref = resource.ref
    try:
        ref = ref._replace(namespace=cluster.discovery.namespace_of(ref))
        data = cluster.get(ref)
    except ApiError as error:
        if error.reason is Reason.NO_SUCH_KIND:
            yield Drift(ref, f"the cluster no longer has its kind in {ref.api_version}")
        elif error.reason is Reason.NOT_PERMITTED:
            yield Unchecked(ref, "you may not read it, so an edit would not show")
        else:
            raise
        return
    if not data or Resource(data).is_being_deleted:
        if not any(scope.covers(resource) for scope in drift_rules().expiring):
            yield Drift(ref, "it is being deleted" if data else "it is not in the cluster", RECONCILE)
        return
    live = Resource(data)
    closed_lists = [rule for rule in drift_rules().closed_lists if rule.scope.covers(resource)]
    for rule in closed_lists:
        yield from _check_closed_list(rule, ref, resource, live)
    causes = FieldCauses(ref, resource, live, cluster, schemas)
    for field in missing_fields(resource.data, live.data):
        if any(is_within(field.pointer, rule.field) for rule in closed_lists) or _is_set_by_controller(field, resource):
            continue
        if found := causes.judge(field):
            yield found


def _is_set_by_controller(field: MissingField, resource: Resource) -> bool:
    rules = (rule for rule in drift_rules().set_by_controllers if not (rule.only_if_empty and field.wanted))
    patterns = (pattern for rule in rules if rule.scope.covers(resource) for pattern in rule.fields)
    return any(is_within(field.pointer, pattern) for pattern in patterns)


def _check_closed_list(rule: ClosedList, ref: ObjectRef, resource: Resource, live: Resource) -> Iterator[Drift]:
    def items_of(version: Resource) -> set[str]:
        items = get_list(version.data, rule.field)
        return {" ".join(filter(None, (get_text(item, f"/{key}") for key in rule.described_by))) for item in items}

    wanted = items_of(resource)
    found = items_of(live)
    yield from (Drift(ref, f"{rule.item} {item} is missing", RECONCILE) for item in sorted(wanted - found))
    yield from (Drift(ref, f"{rule.item} {item} is not in the release", RECONCILE) for item in sorted(found - wanted))
