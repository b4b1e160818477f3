"""Tells whether a field that differs from the release is drift, or the work of a webhook, autoscaler or controller."""

from collections.abc import Callable
from functools import cached_property

from postrender.config.rules import SPEC_REPLICAS
from postrender.kube.cluster import Cluster
from postrender.kube.discovery import Schemas
from postrender.kube.errors import ApiError
from postrender.manifest.missing_fields import MissingField, missing_fields
from postrender.manifest.pointer import Object, get_int, get_list, get_map
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stored_fields import TYPED_GROUPS
from postrender.verify.drift import RECONCILE, Drift, Unchecked
from postrender.verify.managers import HELM, controllers_of, is_kubectl, managers_of

_APPLY_CRD = "Helm never upgrades a chart's crds/ folder: apply the chart's CRDs, and upgrade again."


class FieldCauses:
    """For one object. It sends a request only when a field needs the answer."""

    def __init__(self, ref: ObjectRef, resource: Resource, live: Resource, cluster: Cluster, schemas: Schemas) -> None:
        self._ref = ref
        self._resource = resource
        self._live = live
        self._cluster = cluster
        self._schemas = schemas

    def judge(self, field: MissingField) -> Drift | Unchecked | None:
        """None if the difference is by design. No message has a value in it."""
        ref = self._ref
        is_custom = ref.group not in TYPED_GROUPS
        if field.found is None and self._schemas.lacks_field(ref, field.pointer):
            if is_custom:
                return Drift(ref, f"{field.name} is missing, since its CRD has no such field", _APPLY_CRD)
            return Unchecked(ref, f"{field.name} has no effect, since its kind has no such field")
        if is_custom and field.found is None and not field.wanted:
            return None  # a controller that writes the object drops empty values
        managers = managers_of(field, self._live.data)
        others = sorted(managers - {HELM})
        if field.pointer == SPEC_REPLICAS:
            if self._is_autoscaled(field.found):
                return None
            if others and not any(map(is_kubectl, others)):
                return Unchecked(ref, f"{field.name} is set by {others[0]}, which is taken for an autoscaler")
        if controllers := managers & controllers_of(self._live.data) - {HELM}:
            return Unchecked(ref, f"{field.name} is set by its own controller, {min(controllers)}")
        is_helms = managers == {HELM}
        if self._is_rewritten(field, is_helms):
            return None
        if is_helms and (self._after_update is None or self._after_create is None):
            return Unchecked(
                ref, f"{field.name} differs, and the server gave no dry run to show whether a webhook is the cause"
            )
        problem = "is missing" if field.found is None else "has another value than the release's"
        return Drift(ref, f"{field.name} {problem}" + (f" (set by {', '.join(others)})" if others else ""), RECONCILE)

    def _is_autoscaled(self, replicas: int | None) -> bool:
        try:
            listing = self._cluster.list_of(ObjectRef("autoscaling/v2", "HorizontalPodAutoscaler", self._ref.namespace))
        except ApiError:
            return False
        for autoscaler in listing.items:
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
        """The fields that the dry run's result lacks, by name. None if the server refuses it."""
        try:
            result = dry_run()
        except ApiError:
            return None
        return {field.name: field for field in missing_fields(self._resource.data, result)}
