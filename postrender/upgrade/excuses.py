"""Why a refusal in the rehearsal may not happen in the upgrade. A false block is worse than a miss."""

from functools import cached_property

from postrender.context import Context
from postrender.helm.command_line import Verb
from postrender.helm.rehearsal import Rehearsal, is_built_in
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream

_ANY_KIND, _SAME_KIND = "*", "="
_MUTATING = ("MutatingWebhookConfiguration", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding")
_POLICIES = ObjectRef("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
_DEFINITIONS = ("CustomResourceDefinition", "APIService")
# The kinds that can lift each refusal, if the upgrade creates, changes or deletes one.
_LIFTED_BY: dict[Reason, tuple[str, ...]] = {
    Reason.NOT_FOUND: ("Namespace", "Role", "ClusterRole"),
    Reason.NO_SUCH_KIND: _DEFINITIONS,
    Reason.INVALID: _MUTATING,
    Reason.MALFORMED: (),
    Reason.TAKEN: (_SAME_KIND,),
    Reason.OVER_QUOTA: (_SAME_KIND, "ResourceQuota", "Deployment", "StatefulSet", "DaemonSet", "Job"),
    Reason.LACKS_DEPENDENCY: (_ANY_KIND,),
    Reason.ADMISSION_DENIED: ("Namespace", "LimitRange", "ResourceQuota", "StorageClass", *_MUTATING),
    Reason.POLICY_DENIED: (_POLICIES.kind, "ValidatingAdmissionPolicyBinding", "Namespace", *_MUTATING),
    Reason.WEBHOOK_DENIED: (_ANY_KIND,),  # a webhook can look at anything
}


def is_verdict(error: ApiError) -> bool:
    """Or else the server has not judged the object: rights are missing, or something is down."""
    return error.reason in _LIFTED_BY


class Excuses:
    def __init__(self, stream: Stream, context: Context, rehearsal: Rehearsal) -> None:
        self._stream, self._context, self._rehearsal = stream, context, rehearsal

    def for_error(self, resource: Resource, error: ApiError, is_invalid_in_itself: bool) -> str | None:
        if excuse := self.for_another_change(resource, error):
            return excuse
        if is_invalid_in_itself and is_built_in(resource):
            return None
        if error.reason is Reason.NO_SUCH_KIND:  # Helm looks up every kind before it runs a hook
            return self.for_template()
        if excuse := self.for_live_state(resource):
            return excuse
        hook = self._first_of(self._kinds_that_lift(resource, error), self._rehearsal.hooks.objects or [], resource)
        return f"the hook {hook.label} comes first" if hook else None

    def for_another_change(self, resource: Resource, error: ApiError) -> str | None:
        other = self._first_of(self._kinds_that_lift(resource, error), self._changed, resource)
        return f"this upgrade also changes {other.label}" if other else None

    def for_live_state(self, resource: Resource) -> str | None:
        if excuse := self.for_template():
            return excuse
        hook = self._rehearsal.hooks.may_mend(resource)
        return hook and f"{hook} may mend that first"

    def for_template(self) -> str | None:
        """helm-diff renders with `helm template`, and passes on few of the upgrade's flags."""
        line = self._context.helm_line
        is_template = line and line.verb is Verb.TEMPLATE
        return "the upgrade may have other flags, or follow other releases" if is_template else None

    def _kinds_that_lift(self, resource: Resource, error: ApiError) -> set[str]:
        kinds = {resource.kind if kind == _SAME_KIND else kind for kind in _LIFTED_BY[error.reason]}
        if not is_built_in(resource):
            kinds.update(_DEFINITIONS)
        if error.reason is Reason.POLICY_DENIED:
            kinds.update(self._kinds_of_policy_parameters)
        return kinds

    @staticmethod
    def _first_of(kinds: set[str], candidates: list[Resource], refused: Resource) -> Resource | None:
        def can_lift(other: Resource) -> bool:
            if other.kind in _DEFINITIONS and _ANY_KIND not in kinds:
                return other.kind in kinds and get_text(other.data, "/spec/group") == refused.group
            return other is not refused and not kinds.isdisjoint({other.kind, _ANY_KIND})

        return next(filter(can_lift, candidates), None)

    @cached_property
    def _changed(self) -> list[Resource]:
        """What the upgrade creates, changes or deletes. Helm also puts back an object that is missing."""

        deployed, owner = self._context.revisions.deployed, self._rehearsal.owner

        def changes(new: Resource) -> bool:
            if not (old := deployed.find(new)) or owner.marked(old.data) != owner.marked(new.data):
                return True
            try:
                live = self._rehearsal.live(new.ref)
            except ApiError:
                return True
            return not live

        return [*filter(changes, self._stream.sent_by_helm()), *deployed.dropped()]

    @cached_property
    def _kinds_of_policy_parameters(self) -> set[str]:
        assert self._context.cluster
        try:
            return {
                get_text(policy, "/spec/paramKind/kind") for policy in self._context.cluster.list_of(_POLICIES).items
            }
        except ApiError:
            return {_ANY_KIND}
