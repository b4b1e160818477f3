"""Finds objects that Helm never deletes: those of failed revisions, and the old objects of renames."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from postrender.config.load import Config
from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.ownership import MANAGED_BY, Owner, is_kept
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import get
from postrender.manifest.resource import ORIGINAL_NAME, ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem, warning
from postrender.upgrade.model import Review

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster

# These grant rights, so they are looked for even if the chart no longer has one.
_BINDINGS = [ObjectRef("rbac.authorization.k8s.io/v1", kind) for kind in ("RoleBinding", "ClusterRoleBinding")]


def check_leftovers(review: Review) -> list[Problem | Finding]:
    stream, context = review.stream, review.context
    baseline = context.baseline
    if not (baseline.deployed and (baseline.failed or context.options.is_plan)):
        return []
    wanted = [*stream.everything(), *_objects(baseline.deployed)] if baseline.release else []
    failed = [old for revision in baseline.failed for old in _objects(revision)]
    return [*_left_by_failures(wanted, context), *_left_by_renames(wanted + failed, context)]


def _left_by_failures(wanted: list[Resource], context: Context) -> Iterator[Problem | Finding]:
    """Helm does not delete what only a failed revision holds, unless it upgrades from that one."""
    deleted = context.revisions.upgraded_from.dropped()
    seen = {resource.identity(context.namespace) for resource in wanted + deleted}
    for revision in context.baseline.failed:
        for old in _objects(revision):
            if old.name and old.identity(context.namespace) not in seen:
                seen.add(old.identity(context.namespace))
                message = f"{revision.origin} failed, and may have left {old.kind}/{old.name} behind"
                if any(Strategy.RECREATE in rule.never for rule in context.config.immutable_rules(old)):
                    message += "; it may hold data, so look before you delete it"
                yield warning(None, message, Fix(command=context.delete_command(old)))


def _left_by_renames(known: list[Resource], context: Context) -> Iterator[Problem | Finding]:
    if not (context.options.is_plan and context.cluster and context.baseline.latest):
        return
    try:
        leftovers = find_leftovers(context.cluster, context.baseline.owner, known, context.config)
    except Error as error:
        yield Finding(FindingType.NOTE, None, f"old objects of earlier renames were not looked for: {error}")
        return
    for old in leftovers:
        message = f"{old.kind}/{old.name} is left from a rename and still in force; Helm will never delete it"
        yield warning(None, message, Fix(command=context.delete_command(old)))


def find_leftovers(cluster: "Cluster", owner: Owner, wanted: Iterable[Resource], config: Config) -> list[Resource]:
    """Lists the release's live objects that have another name of a wanted one, or a name that postrender gave.

    A kind that the user may not list is passed over.
    """
    from postrender.kube.cluster import in_parallel  # a run with --previous does without the API client

    wanted = [resource for resource in wanted if resource.name and not resource.hooks]
    kinds = [resource.ref._replace(name="") for resource in wanted if _can_be_renamed(resource, config)]

    def live_objects(kind: ObjectRef) -> list[Resource]:
        try:
            return cluster.list_of(kind, f"{MANAGED_BY}=Helm", only_metadata=True)
        except ApiError as error:
            if error.reason in (Reason.NOT_PERMITTED, Reason.NO_SUCH_KIND):
                return []
            raise

    names = {resource.identity(owner.namespace) for resource in wanted}
    chart_names = {(resource.kind, resource.chart_name) for resource in wanted if resource.chart_name != resource.name}
    listed = {live.uid: live for some in in_parallel(live_objects, dict.fromkeys(_BINDINGS + kinds)) for live in some}
    return [
        live
        for live in listed.values()
        if owner.owns(live)
        and live.identity(owner.namespace) not in names
        and (ORIGINAL_NAME in live.annotations or (live.kind, live.name) in chart_names)
        and not (is_kept(live) or live.is_being_deleted)
        and not get(live.data, "/metadata/ownerReferences")  # a ReplicaSet copies its Deployment's annotations
    ]


def _can_be_renamed(resource: Resource, config: Config) -> bool:
    rules = config.immutable_rules(resource)
    return ORIGINAL_NAME in resource.annotations or any(rule.strategy is Strategy.RENAME for rule in rules)


def _objects(stream: Stream) -> Iterator[Resource]:
    return (resource for document in stream.documents for resource in document.original())
