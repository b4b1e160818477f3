"""Finds drift: what differs between a revision and the cluster, and will not change by waiting."""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from postrender.config.load import Config, Workload
from postrender.config.rules import SPEC_REPLICAS, Scope
from postrender.filters.checksums.sources import UPGRADE_HOOKS, Dependency, Sources, wants_checksums
from postrender.filters.checksums.stored import Recorded, is_checksum_of, needs_other_key, read_live
from postrender.filters.records import LIVE_CONFIG, adopted_digests, recorded_digests
from postrender.helm.ownership import Owner
from postrender.helm.revisions import Baseline, Revision
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.discovery import Schemas
from postrender.kube.errors import ApiError, Reason
from postrender.kube.managed_fields import controllers_of, is_helm, is_kubectl, managers_of
from postrender.manifest.as_stored import MissingField, missing_fields, quantity
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import Object, get_int, get_list, get_map, get_text, is_within
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.stored_fields import TYPED_GROUPS
from postrender.options import Options
from postrender.upgrade.leftovers import find_leftovers


class DriftType(Enum):
    EDITED = auto()  # a field that the release sets is missing or different
    DELETED = auto()
    OLD_CRD = auto()  # the CRD lacks a field that the release sets
    KIND_GONE = auto()
    LEFTOVER = auto()  # an old object of a rename
    CONFIG_CHANGED = auto()  # config from outside the release, which --live-config follows
    CONFIG_MISSING = auto()
    UNFINISHED_RECREATE = auto()


class Drift(NamedTuple):
    ref: ObjectRef
    type: DriftType
    message: str  # it never holds a value
    resource: Resource | None = None  # the release's object that is affected, or the leftover
    pointer: str = ""  # the field of that object


class Unchecked(NamedTuple):
    """Something that verify cannot check. It does not make verify fail."""

    ref: ObjectRef
    message: str


class _ControllerFields(NamedTuple):
    scope: Scope
    fields: list[str]
    only_if_empty: bool = False  # only where the manifest's value is empty


_WEBHOOKS, _RBAC = "admissionregistration.k8s.io", "rbac.authorization.k8s.io"
# The fields that a controller sets, whatever the manifest has.
_SET_BY_CONTROLLERS = [
    _ControllerFields(Scope("*", _WEBHOOKS), ["/webhooks/*/clientConfig/caBundle"]),
    _ControllerFields(
        Scope("CustomResourceDefinition", "apiextensions.k8s.io"), ["/spec/conversion/webhook/clientConfig/caBundle"]
    ),
    _ControllerFields(Scope("APIService", "apiregistration.k8s.io"), ["/spec/caBundle"]),
    _ControllerFields(Scope("ClusterRole", _RBAC, when={"/aggregationRule": "*"}), ["/rules"]),
    _ControllerFields(Scope("Lease", "coordination.k8s.io"), ["/spec"]),
    _ControllerFields(Scope("Secret", ""), ["/data", "/stringData"], only_if_empty=True),
    # Istio registers its webhook with `Ignore`, and sets `Fail` once it answers.
    _ControllerFields(
        Scope("*", _WEBHOOKS, when={"/webhooks/*/name": ["validation.istio.io", "rev.validation.istio.io"]}),
        ["/webhooks/*/failurePolicy"],
    ),
]
# Kubernetes deletes these by itself.
_EXPIRING = Scope("Job", "batch", when={"/spec/ttlSecondsAfterFinished": "*"})
# In these, a subject that someone has added is drift too, since it grants rights.
_BINDINGS = [Scope("RoleBinding", _RBAC), Scope("ClusterRoleBinding", _RBAC)]
_SUBJECTS = "/subjects"
_CLAIM_SIZE = "/spec/resources/requests/storage"


def check_objects(resources: Iterable[Resource], owner: Owner, cluster: Cluster) -> list[Drift | Unchecked]:
    """Checks that each object is in the cluster, with the fields that the release sets."""
    # If a manifest has an object twice, Helm sends the last one last.
    distinct = {resource.identity(owner.namespace): resource for resource in resources}
    as_sent = [Resource(owner.marked(resource.data)) for resource in distinct.values()]
    schemas = Schemas(cluster.discovery)
    results = in_parallel(lambda resource: list(_check_object(resource, cluster, schemas)), as_sent)
    return [found for result in results for found in result]


def _check_object(resource: Resource, cluster: Cluster, schemas: Schemas) -> Iterator[Drift | Unchecked]:
    ref = resource.ref
    try:
        ref = ref._replace(namespace=cluster.discovery.namespace_of(ref))
        data = cluster.get(ref)
    except ApiError as error:
        if error.reason is Reason.NO_SUCH_KIND:
            yield Drift(ref, DriftType.KIND_GONE, f"the cluster no longer has its kind in {ref.api_version}", resource)
        elif error.reason is Reason.NOT_PERMITTED:
            yield Unchecked(ref, "you may not read it, so an edit would not show")
        else:
            raise
        return
    if not data or Resource(data).is_being_deleted:
        if not _EXPIRING.covers(resource):
            yield Drift(ref, DriftType.DELETED, "it is being deleted" if data else "it is not in the cluster", resource)
        return
    live = Resource(data)
    ignored = [_SUBJECTS] if any(scope.covers(resource) for scope in _BINDINGS) else []
    if ignored:
        yield from (Drift(ref, DriftType.EDITED, each, resource, _SUBJECTS) for each in _subject_edits(resource, live))
    fields = _FieldCheck(ref, resource, live, cluster, schemas)
    for field in missing_fields(resource.data, live.data):
        patterns = [*ignored, *_controller_fields(resource, is_empty=not field.wanted)]
        if not any(is_within(field.pointer, pattern) for pattern in patterns) and (found := fields.check(field)):
            yield found


def _controller_fields(resource: Resource, is_empty: bool) -> list[str]:
    rules = (rule for rule in _SET_BY_CONTROLLERS if is_empty or not rule.only_if_empty)
    return [pattern for rule in rules if rule.scope.covers(resource) for pattern in rule.fields]


def _subject_edits(binding: Resource, live: Resource) -> Iterator[str]:
    def subjects_of(version: Resource) -> set[str]:
        keys, subjects = ("/kind", "/namespace", "/name"), get_list(version.data, _SUBJECTS)
        return {" ".join(filter(None, (get_text(subject, key) for key in keys))) for subject in subjects}

    wanted, found = subjects_of(binding), subjects_of(live)
    yield from (f"subject {subject} is missing" for subject in sorted(wanted - found))
    yield from (f"subject {subject} is not in the release" for subject in sorted(found - wanted))


class _FieldCheck:
    """Tells whether a field that differs is drift, or the work of a webhook, an autoscaler or a controller.

    It is for one object, and sends a request only when a field needs the answer.
    """

    def __init__(self, ref: ObjectRef, resource: Resource, live: Resource, cluster: Cluster, schemas: Schemas) -> None:
        self._ref = ref
        self._resource = resource
        self._live = live
        self._cluster = cluster
        self._schemas = schemas

    def check(self, field: MissingField) -> Drift | Unchecked | None:
        """Returns None if the difference is by design."""
        ref = self._ref
        is_custom = ref.group not in TYPED_GROUPS
        if field.found is None and self._schemas.lacks_field(ref, field.pointer):
            if is_custom:
                return self._drift(field, DriftType.OLD_CRD, "is missing, since its CRD has no such field")
            return Unchecked(ref, f"{field.name} has no effect, since its kind has no such field")
        if is_custom and field.found is None and not field.wanted:
            return None  # a controller that writes the object drops empty values
        if self._is_grown_claim(field):
            return Unchecked(ref, "it is larger than the release asks for, and a claim cannot shrink")
        managers = managers_of(self._live, field.live_pointer, field.wanted)
        others = sorted(manager for manager in managers if not is_helm(manager))
        if field.pointer == SPEC_REPLICAS:
            if self._is_autoscaled(field.found):
                return None
            if others and not any(map(is_kubectl, others)):
                return Unchecked(ref, f"{field.name} is set by {others[0]}, which is taken for an autoscaler")
        if controllers := controllers_of(self._live).intersection(others):
            return Unchecked(ref, f"{field.name} is set by its own controller, {min(controllers)}")
        is_helms = bool(managers) and not others
        if self._is_rewritten(field, is_helms):
            return None
        if is_helms and (self._after_update is None or self._after_create is None):
            return Unchecked(
                ref, f"{field.name} differs, and the server gave no dry run to show whether a webhook is the cause"
            )
        what = "is missing" if field.found is None else "has another value than the release's"
        return self._drift(field, DriftType.EDITED, what + (f" (set by {', '.join(others)})" if others else ""))

    def _drift(self, field: MissingField, type: DriftType, what: str) -> Drift:
        return Drift(self._ref, type, f"{field.name} {what}", self._resource, field.pointer)

    def _is_grown_claim(self, field: MissingField) -> bool:
        if not (self._resource.is_core("PersistentVolumeClaim") and field.pointer == _CLAIM_SIZE):
            return False
        wanted, found = quantity(field.wanted), quantity(field.found)
        return type(wanted) is type(found) and bool(found > wanted)

    def _is_autoscaled(self, replicas: int | None) -> bool:
        try:
            listing = self._cluster.list_of(ObjectRef("autoscaling/v2", "HorizontalPodAutoscaler", self._ref.namespace))
        except ApiError:
            return False
        for autoscaler in (each.data for each in listing):
            target = get_map(autoscaler, "/spec/scaleTargetRef")
            if (target.get("kind"), target.get("name")) == (self._ref.kind, self._ref.name):
                # A count of 0 turns a plain autoscaler off. An owner of it, such as KEDA, may scale to 0.
                has_owner = bool(get_list(autoscaler, "/metadata/ownerReferences"))
                return bool(replicas) or has_owner or get_int(autoscaler, "/spec/minReplicas", 1) == 0
        return False

    def _is_rewritten(self, field: MissingField, is_helms: bool) -> bool:
        """Whether the server or a webhook changes the release's value on its way in."""
        again = (self._after_update or {}).get(field.name)
        if not is_helms:
            return bool(again and again.found == field.found)
        # Nobody has set it since Helm. The rewrite may give another value by now, or may act only on a create.
        return bool(again or field.name in (self._after_create or {}))

    @cached_property
    def _after_update(self) -> dict[str, MissingField] | None:
        metadata = {"labels": self._resource.labels, "annotations": self._resource.annotations}
        return self._missing_after(
            lambda: self._cluster.dry_run.patch(self._ref, self._resource.data | {"metadata": metadata})
        )

    @cached_property
    def _after_create(self) -> dict[str, MissingField] | None:
        # Under its own name, the server would only say that the object exists.
        name = {"name": None, "generateName": f"{self._ref.name[:40].rstrip('.')}-"}
        metadata = get_map(self._resource.data, "/metadata") | name
        return self._missing_after(lambda: self._cluster.dry_run.create(self._resource.data | {"metadata": metadata}))

    def _missing_after(self, dry_run: Callable[[], Object]) -> dict[str, MissingField] | None:
        """Returns the fields that the dry run's result lacks, by name. None if the server refuses it."""
        try:
            result = dry_run()
        except ApiError:
            return None
        return {field.name: field for field in missing_fields(self._resource.data, result)}


def check_old_names(baseline: Baseline, config: Config, cluster: Cluster) -> list[Drift]:
    """Finds the old objects of renames, such as a binding with more rights than the release grants."""
    # After a failed upgrade, the objects of the deployed revision are still wanted too.
    streams = [baseline.deployed, baseline.latest and baseline.latest.manifest]
    wanted = [resource for stream in streams if stream for resource in stream.everything()]
    message = "it is left from a rename and still in force; Helm will never delete it"
    return [
        Drift(old.ref, DriftType.LEFTOVER, message, old)
        for old in find_leftovers(cluster, baseline.owner, wanted, config)
    ]


def check_config(revision: Revision, config: Config, cluster: Cluster, options: Options) -> Iterator[Drift | Unchecked]:
    """Checks that the checksums still stand for all the config that the pods read."""
    hmac_key = options.hmac_key
    sources = Sources(revision.manifest, revision.namespace, config.reloaders, opted_out=options.no_checksum)
    hooks = Index((hook for hook in config_sources(revision.hooks) if hook.hooks & UPGRADE_HOOKS), revision.namespace)
    from_cluster: list[tuple[Workload, Dependency, Recorded]] = []
    for pod in filter(wants_checksums, config.workloads_in(revision.manifest)):
        ref = pod.resource.ref
        digests = recorded_digests(pod)
        if adopted_digests(pod.resource):
            yield Unchecked(ref, "it was adopted with no restart, so its pods have no checksums to compare")
        for each in (each for each in sources.dependencies_of(pod) if each.is_wanted):
            is_outside = each.is_config and not (each.source or hooks.find(each.kind, each.name, each.namespace))
            if each.key not in digests or (is_outside and LIVE_CONFIG not in pod.resource.annotations):
                yield Unchecked(ref, f"no checksum shows whether the pods have the current {each.label}")
            elif is_outside:
                from_cluster.append((pod, each, Recorded(digests[each.key], pod.resource, None)))
    live = read_live(cluster, (each.ref for _, each, _ in from_cluster))
    for pod, each, recorded in from_cluster:
        if each.ref not in live:
            yield Unchecked(each.ref, "you may not read it, so a change since the upgrade would not show")
        elif not (live[each.ref] or each.is_optional):
            message = f"it is missing, and no new pod of {pod.resource.ref} can start without it"
            yield Drift(each.ref, DriftType.CONFIG_MISSING, message, pod.resource)
        elif is_checksum_of(recorded, each, live[each.ref], hmac_key):
            continue
        elif needs_other_key(recorded, each, hmac_key):
            yield Unchecked(each.ref, "POSTRENDER_HMAC_KEY is not the upgrade's, so a change since then would not show")
        else:
            message = f"it has changed since the upgrade gave {pod.resource.ref} its checksum"
            yield Drift(each.ref, DriftType.CONFIG_CHANGED, message, pod.resource)
