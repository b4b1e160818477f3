"""Compares a StatefulSet's existing claims with its claim templates, which Kubernetes uses only for new ones."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cache

from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType, ShownChange
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.merge import patch_of
from postrender.manifest.pointer import Object, dotted, find, get, get_text
from postrender.manifest.quantity import quantity
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream

_SIZE, _CLASS = "/spec/resources/requests/storage", "/spec/storageClassName"
_CANNOT_GROW = {Reason.ADMISSION_DENIED: "its class allows no expansion", Reason.INVALID: "it is not bound yet"}


def review_claims(stream: Stream, context: Context) -> list[Finding]:
    settings, cluster = context.settings, context.cluster
    if not (cluster and (settings.is_plan or settings.recreate or settings.grow_claims)):
        return []

    @cache
    def claims_in(namespace: str) -> list[Resource]:
        try:
            return list(map(Resource, cluster.list_of(ObjectRef("v1", "PersistentVolumeClaim", namespace)).items))
        except Error as error:
            findings.append(Finding(FindingType.NOTE, None, f"existing claims were not compared: {error}"))
            return []

    findings: list[Finding] = []
    recreated = {finding.resource for finding in context.earlier if finding.to_recreate}
    for owner in stream.select({"StatefulSet"}):
        for _, template in find(owner.data, "/spec/volumeClaimTemplates/*"):
            pattern = re.escape(f"{get_text(template, '/metadata/name')}-{owner.name}-") + r"\d+"
            claims = [claim for claim in claims_in(owner.namespace) if re.fullmatch(pattern, claim.name)]
            smaller = [claim for claim in claims if _is_less(claim.data, template)]
            findings += _growth(owner, template, smaller, context, cluster)
            findings += _cannot_follow(owner, template, claims) if owner in recreated else ()
    return findings


def _growth(
    owner: Resource, template: Object, smaller: list[Resource], context: Context, cluster: Cluster
) -> Iterator[Finding]:
    size, growable = get(template, _SIZE), []
    patch = patch_of({_SIZE: size})
    for claim in smaller:
        try:
            cluster.dry_run.patch(claim.ref, patch)
            growable.append(claim)
        except ApiError as error:
            why = _CANNOT_GROW.get(error.reason, error.why)
            message = f"the claim {claim.name} is smaller than its template's {size}, and cannot grow: {why}"
            yield Finding(FindingType.WARNING, owner, message)
    if context.settings.recreate and context.settings.grow_claims:
        for claim in growable:
            change = ShownChange(dotted(_SIZE), get(claim.data, _SIZE), size)
            yield Finding(
                FindingType.PATCH, claim, "grown ahead of Helm; this cannot be undone", (change,), to_patch=patch
            )
    elif growable:
        names = [claim.name for claim in growable]
        command = context.connection.suggest_kubectl(
            growable[0].namespace, "patch", "pvc", *names, "--type=merge", f"--patch={json.dumps(patch)}"
        )
        ways = ("--recreate --grow-claims  # let postrender grow them", command)
        message = f"these claims are smaller than their template's {size}: {', '.join(names)}"
        yield Finding(FindingType.WARNING, owner, message, ways=ways)


def _cannot_follow(owner: Resource, template: Object, claims: list[Resource]) -> Iterator[Finding]:
    if larger := [claim.name for claim in claims if _is_less(template, claim.data)]:
        message = f"a claim cannot shrink, so only new ones get the smaller size, and not {', '.join(larger)}"
        yield Finding(FindingType.WARNING, owner, message)
    wanted = get(template, _CLASS)
    if others := [claim.name for claim in claims if wanted is not None and get(claim.data, _CLASS) != wanted]:
        message = f"a claim cannot change its class, so only new ones get the new class, and not {', '.join(others)}"
        yield Finding(FindingType.WARNING, owner, message)


def _is_less(one: Object, other: Object) -> bool:
    first, second = quantity(get(one, _SIZE)), quantity(get(other, _SIZE))
    return isinstance(first, Fraction) and isinstance(second, Fraction) and first < second
