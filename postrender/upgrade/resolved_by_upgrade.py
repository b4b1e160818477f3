"""Whether the upgrade itself may remove the cause of a refusal before Helm sends the object."""

from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.kinds import ALLOCATED, is_built_in
from postrender.context import Context
from postrender.helm.command_line import Verb
from postrender.helm.ownership import is_kept
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import find, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.answers import Conflict, Foreign, Immutable, Mismatch, MismatchCause, Refused
from postrender.upgrade.immutable_fields import Weight

if TYPE_CHECKING:
    from postrender.helm.rehearsal import LiveRelease

_ADMISSION = "admissionregistration.k8s.io/v1"
# These come from the cluster's rules, which an ordinary hook does not touch.
_DENIALS = (Reason.POLICY_DENIED, Reason.WEBHOOK_DENIED, Reason.ADMISSION_DENIED, Reason.OVER_QUOTA, Reason.ESCALATION)


class Link(Enum):
    """How an object has to relate to a refused one to resolve the refusal."""

    ANY = "any"
    ITS_NAMESPACE = "its-namespace"
    SAME_NAMESPACE = "same-namespace"
    ITS_DEFINITION = "its-definition"  # it defines the refused object's group
    ITS_CLASS = "its-class"  # the refused object names it at `path`
    NAMED = "named"  # the server's message names it, or names what it has at `path`
    MISSING = "missing"  # it does not exist yet, and the server's message names it
    HOLDS_WHAT_IT_NEEDS = "holds-what-it-needs"  # it is of the same kind, and gives up a port, an address or quota
    PARAMETER = "parameter"  # the denying policy reads it


class Resolver(NamedTuple):
    reasons: list[Reason]
    kinds: list[str] | None  # None is any kind
    link: Link
    path: str = ""

    def fits(self, reason: Reason, kind: str) -> bool:
        return reason in self.reasons and (self.kinds is None or kind in self.kinds)


_BY_ADMISSION = [Reason.ADMISSION_DENIED, Reason.POLICY_DENIED, Reason.WEBHOOK_DENIED]
_MUTATING = ["MutatingWebhookConfiguration", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"]
# The objects that can resolve a refusal, if the upgrade creates or changes one first.
RESOLVERS = [
    Resolver(
        [Reason.NO_SUCH_KIND, Reason.INVALID, Reason.MALFORMED],
        ["CustomResourceDefinition", "APIService"],
        Link.ITS_DEFINITION,
    ),
    Resolver([Reason.NOT_FOUND], ["Namespace", "Role", "ClusterRole"], Link.MISSING),
    Resolver([Reason.LACKS_DEPENDENCY], None, Link.MISSING),
    Resolver([Reason.TAKEN, Reason.OVER_QUOTA], None, Link.HOLDS_WHAT_IT_NEEDS),
    Resolver([Reason.OVER_QUOTA, Reason.ADMISSION_DENIED], ["ResourceQuota", "LimitRange"], Link.SAME_NAMESPACE),
    Resolver(_BY_ADMISSION, ["Namespace"], Link.ITS_NAMESPACE),
    Resolver([Reason.ADMISSION_DENIED], ["StorageClass"], Link.ITS_CLASS, "/spec/storageClassName"),
    Resolver([Reason.POLICY_DENIED, Reason.WEBHOOK_DENIED], None, Link.NAMED),
    Resolver([Reason.WEBHOOK_DENIED], ["ValidatingWebhookConfiguration"], Link.NAMED, "/webhooks/*/name"),
    Resolver([Reason.POLICY_DENIED], None, Link.PARAMETER),
    Resolver([Reason.INVALID, *_BY_ADMISSION], _MUTATING, Link.ANY),
]
# The order in which Helm creates and updates objects. Other kinds follow, by the alphabet.
_HELM_3_ORDER = [
    "PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy",
    "PodDisruptionBudget", "ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume",
    "PersistentVolumeClaim", "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
    "Service", "DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler",
    "StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService",
]  # fmt: skip
_HELM_4_ORDER = [*_HELM_3_ORDER, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]


class ResolvedByUpgrade:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream = stream
        self._context = context

    def may_resolve(
        self, resource: Resource, answer: Mismatch | Immutable | Refused | Conflict | Foreign
    ) -> str | None:
        """What may remove the cause, in words."""
        if not (release := self._context.live):
            return None
        match answer:
            case Mismatch():
                return self._for_mismatch(resource, answer, release)
            case Immutable():
                return self._for_immutable(resource, answer, release)
            case Refused():
                return self._for_refused(resource, answer, release)
            case Conflict():
                return self._by_template() or _mended_by(release.hooks.that_may_change(resource))
            case Foreign():
                return self._by_template()

    def deleted_too_late(self, resource: Resource, error: ApiError) -> list[Resource]:
        """The live objects that hold the port, address or quota that is needed, and that Helm would delete last."""
        if error.reason not in (Reason.TAKEN, Reason.OVER_QUOTA):
            return []
        dropped = (old for old in self._context.revisions.upgraded_from.dropped() if old.kind == resource.kind)
        live = [each for each in map(self._context.live_version, dropped) if each and not is_kept(each)]
        if error.reason is Reason.TAKEN:
            return [each for each in live if _allocated(each) & _allocated(resource)]
        return [each for each in live if each.namespace == (resource.namespace or self._context.namespace)]

    def _for_mismatch(self, resource: Resource, answer: Mismatch, release: "LiveRelease") -> str | None:
        if answer.why is MismatchCause.PRUNED and answer.error:
            return self._for_refused(resource, Refused(answer.error), release)
        if answer.why is MismatchCause.COLLISION:
            return self._by_template() or _mended_by(release.hooks.that_may_change(resource))
        live = self._context.live_version(resource)
        return self._by_template() or _mended_by(release.hooks.that_deletes(live) if live else None)

    def _for_immutable(self, resource: Resource, answer: Immutable, release: "LiveRelease") -> str | None:
        # The field itself may change, as a claim may grow once the same upgrade has let its class expand.
        is_mutable = all(change.weight is not Weight.REFUSED for change in answer.changes)
        error = answer.evidence.error if is_mutable and isinstance(answer.evidence, Refused) else None
        if error and (reason := self._by_another_object(resource, error, release)):
            return reason
        if answer.is_of_live_state:
            return _mended_by(release.hooks.that_may_change(resource))
        # Many charts have some hook, and few deal with an immutable field, so a change in the chart needs a clear sign.
        return _mended_by(release.hooks.that_deletes(self._context.live_version(resource) or answer.old))

    def _for_refused(self, resource: Resource, answer: Refused, release: "LiveRelease") -> str | None:
        error = answer.error
        if reason := self._by_another_object(resource, error, release):
            return reason
        if answer.is_invalid_in_itself and is_built_in(resource):
            return None
        if (reason := self._by_template()) or error.reason is Reason.NO_SUCH_KIND:
            return reason  # Helm looks up every kind before it runs a hook
        for hook in release.hooks.objects or ():
            if self._resolves(hook, resource, error, release):
                return f"the hook {hook.label} comes first"
        if error.reason in _DENIALS:
            return _mended_by(release.hooks.that_deletes(answer.update.live) if answer.update else None)
        return _mended_by(release.hooks.that_may_change(resource))

    def _by_template(self) -> str | None:
        """helm-diff renders with `helm template`, and passes on few of the upgrade's flags."""
        line = self._context.helm_line
        is_template = line and line.verb is Verb.TEMPLATE
        return "the upgrade may have other flags, or follow other releases" if is_template else None

    def _by_another_object(self, resource: Resource, error: ApiError, release: "LiveRelease") -> str | None:
        """Helm creates and updates in its order of kinds. It deletes last, which is too late to help."""
        for other in self._in_helms_order:
            if other is resource:
                break
            if self._resolves(other, resource, error, release) and self._is_changed(other):
                return f"this upgrade first changes {other.label}"
        return None

    def _resolves(self, other: Resource, refused: Resource, error: ApiError, release: "LiveRelease") -> bool:
        resolvers = (each for each in RESOLVERS if each.fits(error.reason, other.kind))
        return any(self._is_linked(resolver, other, refused, error, release) for resolver in resolvers)

    def _is_linked(
        self, resolver: Resolver, other: Resource, refused: Resource, error: ApiError, release: "LiveRelease"
    ) -> bool:
        default = self._context.namespace
        namespace = refused.namespace or default
        match resolver.link:
            case Link.ANY:
                return True
            case Link.ITS_NAMESPACE:
                return other.name == namespace
            case Link.SAME_NAMESPACE:
                return (other.namespace or default) == namespace
            case Link.ITS_DEFINITION:
                return get_text(other.data, "/spec/group") == refused.group
            case Link.ITS_CLASS:
                return other.name == get_text((self._context.live_version(refused) or refused).data, resolver.path)
            case Link.NAMED:
                versions = [other, self._context.live_version(other) if resolver.path else None]
                return any(_is_named(version, refused, error, resolver.path) for version in versions if version)
            case Link.MISSING:
                return _is_named(other, refused, error, "") and not self._context.live_version(other)
            case Link.HOLDS_WHAT_IT_NEEDS:
                return other.kind == refused.kind and self._holds_what_is_needed(other, refused)
            case Link.PARAMETER:
                return any(
                    kind == other.kind and name in ("", other.name) for kind, name in _parameters(error, release)
                )

    def _holds_what_is_needed(self, other: Resource, refused: Resource) -> bool:
        """Whether the live `other` has a port or address that the upgrade takes from it and gives to `refused`."""
        if not (live := self._context.live_version(other)):
            return False
        needed = _allocated(refused)
        return not needed or bool(needed & (_allocated(live) - _allocated(other)))

    def _is_changed(self, new: Resource) -> bool:
        """Helm also puts back an object that is missing."""
        return not (self._context.is_as_deployed(new) and self._context.live_version(new))

    @cached_property
    def _in_helms_order(self) -> list[Resource]:
        latest = self._context.baseline.latest
        kinds = _HELM_4_ORDER if latest and latest.read_by_helm_4 else _HELM_3_ORDER
        order = {kind: place for place, kind in enumerate(kinds)}
        return sorted(self._stream.sent_by_helm(), key=lambda each: (order.get(each.kind, len(order)), each.kind))


def _mended_by(hook: str | None) -> str | None:
    return hook and f"{hook} may mend that first"


def _is_named(other: Resource, refused: Resource, error: ApiError, path: str) -> bool:
    """Many objects of a chart share one name, so the refused object's own name counts only beside the kind."""
    if path:
        return any(error.mentions(str(name)) for _, name in find(other.data, path))
    if other.name != refused.name:
        return error.mentions(other.name)
    return other.kind != refused.kind and error.mentions(other.name, other.kind)


def _allocated(resource: Resource) -> set[str]:
    paths = ALLOCATED.get(resource.kind, ())
    return {str(value) for path in paths for _, value in find(resource.data, path)} - {"", "None"}


def _parameters(error: ApiError, release: "LiveRelease") -> Iterator[tuple[str, str]]:
    """The kind and name of what the denying policy reads. The name is empty if a selector chooses."""
    try:
        bindings = release.cluster.list_of(ObjectRef(_ADMISSION, "ValidatingAdmissionPolicyBinding")).items
        for binding in (each for each in bindings if error.mentions(get_text(each, "/metadata/name"))):
            ref = ObjectRef(_ADMISSION, "ValidatingAdmissionPolicy", name=get_text(binding, "/spec/policyName"))
            yield get_text(release.cluster.get(ref), "/spec/paramKind/kind"), get_text(binding, "/spec/paramRef/name")
    except ApiError:
        return
