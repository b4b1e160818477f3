"""Lets a user who may only read get the plan that the deploying user would get."""

from copy import deepcopy

from postrender.config.kinds import is_built_in
from postrender.config.load import Config
from postrender.context import Context
from postrender.errors import MissingProgram
from postrender.helm.three_way import patched
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.mutations import DryRun
from postrender.manifest.pointer import Object, dotted
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.immutable_fields import Change, Weight, immutable_changes
from postrender.upgrade.invariants.data import LOSSES

UNCONFIRMED = (
    "the server did not confirm this plan, which is from the built-in table: "
    "you may read the release, but you may not patch it"
)


def for_reader(stream: Stream, context: Context) -> Context:
    """Swaps the release's cluster if the user may only read. Checksums and host paths still see the real one."""
    if not (context.live and _may_only_read(context.live.cluster, stream)):
        return context
    assumed = context.live._replace(cluster=AssumedCluster(context.live.cluster, context))
    return context._replace(live=assumed, is_read_only=True).for_stream(stream)


def _may_only_read(cluster: Cluster, stream: Stream) -> bool:
    """Whether the user may patch nothing of the release. For a user who may, it takes one request."""
    one_of_each_kind = {each.ref._replace(name=""): each.ref for each in stream.sent_by_helm()}
    was_refused = False
    for ref in one_of_each_kind.values():
        try:
            if cluster.may("patch", ref):
                return False
            was_refused = True
        except ApiError as error:
            if error.reason is not Reason.NO_SUCH_KIND:
                return False
        except MissingProgram:
            return False
    return was_refused


class AssumedCluster(Cluster):
    """It takes every right as given, and answers dry runs from the table. It reads what the user may read."""

    def __init__(self, real: Cluster, context: Context) -> None:
        super().__init__(real.discovery.api, context.namespace)
        deployed = context.baseline.deployed
        self._owner = context.baseline.owner
        self._stored = Index(deployed.sent_by_helm() if deployed else (), context.namespace)
        self.dry_run = _DryRunByTable(self, context.config, self._stored)

    def get(self, ref: ObjectRef) -> Object | None:
        """An object that the user may not read is taken to be as it was deployed."""
        try:
            return super().get(ref)
        except ApiError as error:
            stored = self._stored.find(ref.kind, ref.name, ref.namespace)
            if error.reason is not Reason.NOT_PERMITTED or not stored or stored.name != ref.name:
                raise
        data = deepcopy(self._owner.marked(stored.data))
        data["metadata"] |= {"uid": str(ref), "namespace": self.discovery.namespace_of(ref)}
        return data

    def list_of(self, kind: ObjectRef, selector: str = "", only_metadata: bool = False) -> list[Resource]:
        """A kind that the user may not list is taken to have no objects, unless it can hold data."""
        try:
            return super().list_of(kind, selector, only_metadata)
        except ApiError as error:
            holds_data = any(loss.scope.kind == kind.kind and not loss.evidence for loss in LOSSES)
            if error.reason is not Reason.NOT_PERMITTED or holds_data:
                raise
        return []

    def may(self, verb: str, ref: ObjectRef) -> bool:
        return True

    def who_am_i(self) -> tuple[str, list[str]]:
        """Another user will run the upgrade."""
        return "", []


class _DryRunByTable(DryRun):
    """It refuses a change to an immutable field, as the server would, and accepts all else."""

    def __init__(self, cluster: Cluster, config: Config, stored: Index) -> None:
        super().__init__(cluster.discovery)
        self._cluster = cluster
        self._config = config
        self._stored = stored

    def _send(
        self, doing: str, verb: str, ref: ObjectRef, body: Object, form: str = "", query: dict[str, str] | None = None
    ) -> Object:
        self._discovery.endpoint(ref)  # raises if the cluster has no such kind
        data = self._cluster.get(ref) if verb in ("PATCH", "PUT") else None
        if not data:
            return body
        live = Resource(data)
        stored = self._stored.find(ref.kind, ref.name, ref.namespace)
        old = stored.data if stored else {}
        if "kind" in body:  # the whole object, and not a merge patch
            result = patched(data, old, body, is_built_in(live))
        else:
            result = patched(data, {}, body, is_strategic=False)
        # What the deployed manifest itself seems to change is only a default that the table does not know.
        defaults = {each.pointer: each.new for each in self._refused(live, patched(data, old, old, is_built_in(live)))}
        refused = [each for each in self._refused(live, result) if defaults.get(each.pointer, ...) != each.new]
        if refused:
            causes = [{"field": dotted(each.pointer), "message": "field is immutable"} for each in refused]
            raise ApiError(doing, Reason.INVALID, {"details": {"causes": causes}})
        return result

    def _refused(self, live: Resource, result: Object) -> list[Change]:
        changes = immutable_changes(live, Resource(result), self._config.immutable_rules(live))
        return [change for change in changes if change.weight is Weight.REFUSED]
