"""The workloads that verify waits for, and the objects that it has no way to judge."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.config.load import Config, first_set
from postrender.config.rules import SPEC_REPLICAS, ChecksumMode, WorkloadRule
from postrender.kube.cluster import Cluster
from postrender.manifest.index import Index
from postrender.manifest.pointer import Object, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.verify.drift import Unchecked


class Target(NamedTuple):
    resource: Resource
    rule: WorkloadRule
    template: Object  # its own, or that of the workload which it names
    ref: ObjectRef  # with its namespace
    middle_kinds: list[ObjectRef]  # the kinds through which it owns its pods
    template_owner: ObjectRef | None

    @property
    def own_kind(self) -> ObjectRef:
        return self.ref._replace(name="")

    @property
    def pod_kind(self) -> ObjectRef:
        return ObjectRef("v1", "Pod", self.ref.namespace)

    @property
    def kinds(self) -> list[ObjectRef]:
        """All that has to be listed for it."""
        owner = [self.template_owner._replace(name="")] if self.template_owner else []
        return [self.own_kind, self.pod_kind, *self.middle_kinds, *owner]


def targets_in(manifest: Stream, config: Config, cluster: Cluster) -> list[Target]:
    resources = manifest.select({rule.scope.kind for rule in config.workloads})
    index = Index(resources, "")
    discovery = cluster.discovery
    targets = []
    for resource in resources:
        rule = _rule_of(resource, config)
        if not (rule and resource.name and (rule.checksums is ChecksumMode.ALWAYS or rule.rollout)):
            continue
        template = get_map(resource.data, rule.pod_template)
        named = get_map(resource.data, rule.template_ref) if rule.template_ref else {}
        if not (template or named):
            continue
        namespace = discovery.namespace_of(resource.ref)
        owner = None
        if named:
            kind = get_text(named, "/kind")
            api_version = get_text(named, "/apiVersion") or discovery.api_version_of(kind)
            owner = ObjectRef(api_version, kind, namespace, get_text(named, "/name"))
            found = index.find(kind, owner.name, resource.namespace)
            template = workload.template if (workload := found and config.workload_of(found)) else {}
        middle = [kind for kind in rule.owns or () if kind not in ("Pod", "ControllerRevision")]
        middle_kinds = [ObjectRef(discovery.api_version_of(kind), kind, namespace) for kind in middle]
        targets.append(
            Target(resource, rule, template, resource.ref._replace(namespace=namespace), middle_kinds, owner)
        )
    return targets


def unjudged_objects(manifest: Stream, config: Config, targets: list[Target]) -> Iterator[Unchecked]:
    judged = {target.resource for target in targets}
    documents = (document for document in manifest.documents if document.kind != "CustomResourceDefinition")
    for resource in (each for document in documents for each in document.resources if each not in judged):
        if config.workload_of(resource):
            yield Unchecked(resource.ref, "pods of this kind are not waited for")
        elif is_custom(resource):
            yield Unchecked(resource.ref, "no rule says when the controller of this kind has acted on it")


def is_custom(resource: Resource) -> bool:
    return "." in resource.group and not resource.group.endswith(".k8s.io")


def _rule_of(resource: Resource, config: Config) -> WorkloadRule | None:
    """A user's rule for a built-in kind still gets what is known of that kind's rollouts."""
    rules = [rule for rule in config.workloads if rule.scope.kind == resource.kind and rule.scope.has_kind_of(resource)]
    if not rules:
        return None
    own = rules[0]
    known = next((rule for rule in rules if rule.rollout), own)
    return own._replace(
        rollout=known.rollout,
        replicas=known.replicas if own.replicas == SPEC_REPLICAS else own.replicas,
        warnings=own.warnings or known.warnings,
        template_ref=first_set(rule.template_ref for rule in rules),
        subdomain=first_set(rule.subdomain for rule in rules),
    )
