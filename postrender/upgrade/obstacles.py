"""All that speaks against deleting one object to create it again. Every request here is a read or a dry run."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.findings import Recreation
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError
from postrender.kube.quota import fits_quota
from postrender.manifest.pointer import find, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.upgrade.hold import claim_templates

_SUPERUSERS = "system:masters"  # their rights come from no binding


def obstacles_to_recreating(old: Resource, new: Resource, found: Recreation, context: Context) -> list[str]:
    obstacles = []
    if lost := claim_templates(old.data) - claim_templates(new.data):
        names = ", ".join(sorted(lost))
        obstacles.append(f"the claim template {names} is renamed or removed, so its claims would be left behind")
    return obstacles + obstacles_in_the_cluster(new, found, context)


def obstacles_in_the_cluster(new: Resource, found: Recreation, context: Context) -> list[str]:
    if not context.cluster:
        return []
    if found.unconfirmed:
        return [f"nothing is deleted on the table's word alone, and {found.unconfirmed}"]
    try:
        live = context.cluster.get(new.ref)
        return list(_of_live_object(Resource(live), new, found, context.cluster, context)) if live else []
    except ApiError as error:
        return [str(error)]


def _of_live_object(
    live: Resource, new: Resource, found: Recreation, cluster: Cluster, context: Context
) -> Iterator[str]:
    if not context.baseline.owner.owns(live):
        yield "the live object does not belong to this release"
        return
    if _grants_our_rights(live, cluster):
        yield "it grants rights to you, and without them you could not create it again"
    try:
        cluster.dry_run.delete(new.ref, live.uid)
    except ApiError as error:
        yield f"the server would not delete it: {error.why}"
    pod = context.config.workload_of(new)
    kinds = pod.rule.owns or [] if pod and "/spec/selector" in found.fields else []
    owned = [ObjectRef(cluster.discovery.api_version_of(kind), kind, new.namespace) for kind in kinds]
    if not fits_quota(cluster, live, new, owned):
        yield "the new object would not fit the namespace's quota"
    needs = [("create", new.ref._replace(name=""))]
    if owned:
        needs += [(verb, ObjectRef("v1", "Pod", new.namespace)) for verb in ("list", "patch")]
        needs += [(verb, kind) for kind in owned if kind.kind == "ReplicaSet" for verb in ("list", "delete", "create")]
    yield from (f"you may not {verb} {ref.kind} objects" for verb, ref in needs if not cluster.may(verb, ref))


def _grants_our_rights(live: Resource, cluster: Cluster) -> bool:
    if live.group != "rbac.authorization.k8s.io" or not (subjects := find(live.data, "/subjects/*")):
        return False
    user, groups = cluster.who_am_i()
    for _, subject in () if _SUPERUSERS in groups else subjects:
        kind, name = get_text(subject, "/kind"), get_text(subject, "/name")
        if kind == "ServiceAccount":
            name = f"system:serviceaccount:{get_text(subject, '/namespace') or live.namespace}:{name}"
        if name in (groups if kind == "Group" else [user]):
            return True
    return False
