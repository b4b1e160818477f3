"""Whether the upgrade itself may remove the cause of a refusal before Helm sends the object.

An object that Helm sends earlier counts if it is linked to the cause. A hook counts if its ServiceAccount has the right
to make the change that is needed, and for a deletion its script must also name the object.
"""

from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.kinds import ALLOCATED, is_built_in
from postrender.context import Context
from postrender.helm.command_line import Verb
from postrender.helm.hooks import deletes
from postrender.helm.ownership import is_kept
from postrender.kube.errors import ApiError, Reason
from postrender.kube.rbac import Rights
from postrender.manifest.pods import embedded_pod_specs, service_account_of
from postrender.manifest.pointer import find, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.answers import Conflict, Foreign, Immutable, Mismatch, MismatchCause, Refused
from postrender.upgrade.immutable_fields import Weight
from postrender.words import listed

if TYPE_CHECKING:
    from postrender.helm.rehearsal import LiveRelease

_ADMISSION = "admissionregistration.k8s.io/v1"
# These come from the cluster's rules, which an ordinary hook does not touch.
_DENIALS = (Reason.POLICY_DENIED, Reason.WEBHOOK_DENIED, Reason.ADMISSION_DENIED, Reason.OVER_QUOTA, Reason.ESCALATION)
_RUN_PROGRAMS = ("Job", "Pod")
_RBAC_KINDS = ("ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")
_CHANGE = ("patch", "update")
_DELETE = ("delete", "deletecollection")
# What the server may miss, and a hook could create.
_MAY_BE_MISSING = [
    ObjectRef("v1", "Namespace"),
    ObjectRef("v1", "ServiceAccount"),
    ObjectRef("rbac.authorization.k8s.io/v1", "Role"),
    ObjectRef("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ObjectRef("scheduling.k8s.io/v1", "PriorityClass"),
    ObjectRef("node.k8s.io/v1", "RuntimeClass"),
]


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
                return self._by_template() or self._by_hook_that_changes(resource)
            case Foreign():
                return self._by_template()

    def hooks_that_do_not_count(
        self, resource: Resource, answer: Mismatch | Immutable | Refused | Conflict | Foreign
    ) -> str | None:
        """For a refusal that stands: says so if a hook runs first, since the user may know more about it."""
        if isinstance(answer, Foreign) or not self._context.live:
            return None  # Helm checks the owner before it runs a hook
        if isinstance(answer, Refused):
            is_sure = answer.is_invalid_in_itself and is_built_in(resource)
            if is_sure or answer.error.reason is Reason.NO_SUCH_KIND:
                return None
        if self._programs:
            names = listed(hook.label for hook in self._programs)
            return f"nothing shows that a hook ({names}) corrects this first; if one does, leave the object to Helm"
        if self._context.hooks and self._context.hooks.rendered is None:
            return "Helm 3 does not show the chart's hooks; if one corrects this, leave the object to Helm"
        return None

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
            return self._by_template() or self._by_hook_that_changes(resource)
        return self._by_template() or self._by_hook_that_deletes(resource)

    def _for_immutable(self, resource: Resource, answer: Immutable, release: "LiveRelease") -> str | None:
        # The field itself may change, as a claim may grow once the same upgrade has let its class expand.
        is_mutable = all(change.weight is not Weight.REFUSED for change in answer.changes)
        error = answer.evidence.error if is_mutable and isinstance(answer.evidence, Refused) else None
        if error and (reason := self._by_another_object(resource, error, release)):
            return reason
        return self._by_hook_that_deletes(answer.old)

    def _for_refused(self, resource: Resource, answer: Refused, release: "LiveRelease") -> str | None:
        error = answer.error
        if reason := self._by_another_object(resource, error, release):
            return reason
        if answer.is_invalid_in_itself and is_built_in(resource):
            return None
        if (reason := self._by_template()) or error.reason is Reason.NO_SUCH_KIND:
            return reason  # Helm looks up every kind before it runs a hook
        for hook in self._hooks:
            if self._resolves(hook, resource, error, release):
                return f"the hook {hook.label} comes first"
        if error.reason in _DENIALS:
            return self._by_hook_that_deletes(resource) if answer.update else None
        if error.reason in (Reason.NOT_FOUND, Reason.LACKS_DEPENDENCY):
            missing = (each for each in _MAY_BE_MISSING if each.kind.lower() in error.server_message.lower())
            needed = (self._hook_that_may(("create",), each._replace(namespace=resource.namespace)) for each in missing)
            return next(filter(None, needed), None)
        if error.reason is Reason.TAKEN:  # another object of the kind has to give up what this one needs
            return self._hook_that_may(_CHANGE + _DELETE, resource.ref._replace(name=""))
        if answer.is_invalid_in_itself or error.unknown_fields or error.reason is Reason.MALFORMED:
            return self._by_hook_that_changes_crd(resource, release)
        return self._by_hook_that_changes(resource) or self._by_hook_that_changes_crd(resource, release)

    def _by_hook_that_changes(self, resource: Resource) -> str | None:
        return self._hook_that_may(_CHANGE, resource.ref) or self._by_hook_that_deletes(resource)

    def _by_hook_that_changes_crd(self, resource: Resource, release: "LiveRelease") -> str | None:
        if is_built_in(resource):
            return None
        name = f"{release.cluster.discovery.endpoint(resource.ref).plural}.{resource.group}"
        return self._hook_that_may(_CHANGE, ObjectRef("apiextensions.k8s.io/v1", "CustomResourceDefinition", name=name))

    def _by_hook_that_deletes(self, resource: Resource) -> str | None:
        """Helm also deletes an object itself, if a hook has its name."""
        identity = resource.identity(self._context.namespace)
        if any(hook.identity(self._context.namespace) == identity for hook in self._hooks):
            return f"the hook {resource.label} replaces it first"
        live = self._context.live_version(resource) or resource
        naming = [hook for hook in self._programs if deletes(hook, live, self._config_maps)]
        return self._hook_that_may(_DELETE, resource.ref, naming)

    def _hook_that_may(
        self, verbs: tuple[str, ...], target: ObjectRef, among: list[Resource] | None = None
    ) -> str | None:
        for hook in self._programs if among is None else among:
            names = [service_account_of(hook, spec) for spec in embedded_pod_specs(hook)]
            accounts = [ObjectRef("v1", "ServiceAccount", hook.namespace, name) for name in names]
            if self._rights and any(self._rights.allow(account, verbs, target) for account in accounts):
                return f"the hook {hook.label} may correct that first"
        return None

    @cached_property
    def _hooks(self) -> list[Resource]:
        """The hooks that run before Helm sends the objects. If Helm 3 cannot show them, the last ones stand in."""
        context = self._context
        hooks = context.hooks.rendered if context.hooks else None
        if hooks is None:
            hooks = context.baseline.latest.hooks.everything() if context.baseline.latest else []
        return [hook for hook in hooks if hook.runs_at("pre-rollback" if context.is_rollback else "pre-upgrade")]

    @property
    def _programs(self) -> list[Resource]:
        return [hook for hook in self._hooks if hook.kind in _RUN_PROGRAMS]

    @cached_property
    def _config_maps(self) -> list[Resource]:
        """Those in which a hook may find its script: the deployed ones, unless a hook replaces them."""
        deployed = self._context.baseline.deployed
        found = [*(deployed.select({"ConfigMap"}) if deployed else ()), *self._hooks]
        return list({each.name: each for each in found if each.is_core("ConfigMap")}.values())

    @cached_property
    def _rights(self) -> Rights | None:
        """The chart's other Roles and bindings count only once they are deployed, since the hooks run before them."""
        context = self._context
        deployed = context.baseline.deployed.select(_RBAC_KINDS) if context.baseline.deployed else []
        return Rights(context.cluster, self._hooks, deployed, context.namespace) if context.cluster else None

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
        bindings = release.cluster.list_of(ObjectRef(_ADMISSION, "ValidatingAdmissionPolicyBinding"))
        for binding in (each.data for each in bindings if error.mentions(each.name)):
            ref = ObjectRef(_ADMISSION, "ValidatingAdmissionPolicy", name=get_text(binding, "/spec/policyName"))
            yield get_text(release.cluster.get(ref), "/spec/paramKind/kind"), get_text(binding, "/spec/paramRef/name")
    except ApiError:
        return
