"""All that speaks against deleting one object to create it again. Every request here is a read or a dry run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.kube.errors import ApiError, why_refused
from postrender.manifest.pointer import find, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.upgrade.decisions import Recreate
from postrender.upgrade.hold import claim_templates
from postrender.upgrade.policy import SELECTOR, Policy
from postrender.upgrade.verdicts import Immutable, Unconfirmed

if TYPE_CHECKING:
    from postrender.helm.live_release import LiveRelease
    from postrender.kube.cluster import Cluster

_SUPERUSERS = "system:masters"  # their rights come from no binding


def obstacles_to_recreating(recreate: Recreate, policy: Policy, verdict: Immutable, context: Context) -> list[str]:
    if refusal := policy.refusal(Strategy.RECREATE):
        return [refusal]
    obstacles = []
    lost = claim_templates(verdict.old.data) - claim_templates(recreate.resource.data)
    if lost and not context.is_rollback:  # a rollback has to be able to undo the upgrade that added them
        names = ", ".join(sorted(lost))
        obstacles.append(f"the claim template {names} is renamed or removed, so its claims would be left behind")
    if context.cluster and isinstance(verdict.evidence, Unconfirmed):
        obstacles.append(f"nothing is deleted on the table's word alone, and {verdict.evidence.value}")
    elif context.live:
        try:
            obstacles += obstacles_in_the_cluster(recreate, context.live, context)
        except ApiError as error:
            obstacles.append(str(error))
    return obstacles


def obstacles_in_the_cluster(recreate: Recreate, release: "LiveRelease", context: Context) -> Iterator[str]:
    from postrender.kube.quota import fits_quota

    new, cluster = recreate.resource, release.cluster
    if not (live := release.rehearsal.live(new.ref)):
        return
    if not release.owner.owns(live):
        yield "the live object does not belong to this release"
        return
    if _grants_our_rights(live, cluster):
        yield "it grants rights to you, and without them you could not create it again"
    try:
        cluster.dry_run.delete(new.ref, live.uid)
    except ApiError as error:
        yield f"the server would not delete it: {why_refused(error)}"

    pod = context.config.workload_of(new)
    kinds = pod.rule.owns or [] if pod and SELECTOR in recreate.fields else []
    owned = [ObjectRef(cluster.discovery.api_version_of(kind), kind, new.namespace) for kind in kinds]
    if not fits_quota(cluster, live, new, owned):
        yield "the new object would not fit the namespace's quota"
    needs = [("create", new.ref._replace(name=""))]
    if owned:
        needs += [(verb, ObjectRef("v1", "Pod", new.namespace)) for verb in ("list", "patch")]
        needs += [(verb, kind) for kind in owned if kind.kind == "ReplicaSet" for verb in ("list", "delete", "create")]
    yield from (f"you may not {verb} {ref.kind} objects" for verb, ref in needs if not cluster.may(verb, ref))


def _grants_our_rights(live: Resource, cluster: "Cluster") -> bool:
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
