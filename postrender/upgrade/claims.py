"""Compares a StatefulSet's existing claims with its claim templates, which Kubernetes uses only for new ones."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, partial
from typing import TYPE_CHECKING

from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType, changed_field
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.as_stored import quantity
from postrender.manifest.differences import patch_of
from postrender.manifest.pointer import Object, find, get, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.problems import Fix, Problem, warning
from postrender.upgrade.immutable_fields import claim_templates
from postrender.upgrade.model import Patch, Recreate, Review

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster

_SIZE = "/spec/resources/requests/storage"
_CLASS = "/spec/storageClassName"
_CANNOT_GROW = {Reason.ADMISSION_DENIED: "its class allows no expansion", Reason.INVALID: "it is not bound yet"}


def review_claims(review: Review) -> Iterator[Patch | Problem | Finding]:
    """The patches that --grow-claims makes, and a warning for each claim that does not follow its template."""
    context = review.context
    options, release = context.options, context.live
    if not (release and (options.is_plan or options.recreate or options.grow_claims)):
        return
    claims_in = cache(partial(_claims_in, release.cluster))
    try:
        for owner in review.stream.select({"StatefulSet"}):
            record = review.record(owner)
            if record.is_ignored:
                continue
            for _, template in find(owner.data, "/spec/volumeClaimTemplates/*"):
                claims = _made_from(template, owner, claims_in(owner.namespace))
                smaller = [claim for claim in claims if _is_less(claim.data, template)]
                yield from _growth(owner, template, smaller, context, release.cluster)
                if isinstance(record.action, Recreate):
                    yield from _cannot_follow(owner, template, claims)
            if isinstance(record.action, Recreate) and (live := context.live_version(owner)):
                yield from _no_longer_mounted(owner, live)
    except Error as error:
        yield Finding(FindingType.NOTE, None, f"existing claims were not compared: {error}")


def _no_longer_mounted(owner: Resource, live: Resource) -> Iterator[Problem]:
    """Only a rollback removes a claim template. An upgrade stops for that."""
    if dropped := claim_templates(live.data) - claim_templates(owner.data):
        yield warning(owner, f"the claims of {', '.join(sorted(dropped))} stay, but its pods will no longer mount them")


def claims_of(stateful_set: Resource, claims: list[Resource]) -> list[Resource]:
    """Those of the claims that were made from the StatefulSet's templates."""
    templates = find(stateful_set.data, "/spec/volumeClaimTemplates/*")
    return [claim for _, template in templates for claim in _made_from(template, stateful_set, claims)]


def _claims_in(cluster: "Cluster", namespace: str) -> list[Resource]:
    return cluster.list_of(ObjectRef("v1", "PersistentVolumeClaim", namespace))


def _made_from(template: Object, owner: Resource, claims: list[Resource]) -> list[Resource]:
    pattern = re.escape(f"{get_text(template, '/metadata/name')}-{owner.name}-") + r"\d+"
    return [claim for claim in claims if re.fullmatch(pattern, claim.name)]


def _growth(
    owner: Resource, template: Object, smaller: list[Resource], context: Context, cluster: "Cluster"
) -> Iterator[Patch | Problem]:
    size = get(template, _SIZE)
    growable = []
    patch = patch_of({_SIZE: size})
    for claim in smaller:
        try:
            cluster.dry_run.patch(claim.ref, patch)
            growable.append(claim)
        except ApiError as error:
            why = _CANNOT_GROW.get(error.reason, error.why)
            message = f"the claim {claim.name} is smaller than its template's {size}, and cannot grow: {why}"
            yield warning(owner, message)
    if context.options.recreate and context.options.grow_claims:
        for claim in growable:
            change = changed_field(_SIZE, get(claim.data, _SIZE), size)
            yield Patch(claim, patch, "grown ahead of Helm; this cannot be undone", (change,))
    elif growable:
        names = [claim.name for claim in growable]
        command = context.connection.suggest_kubectl(
            growable[0].namespace, "patch", "pvc", *names, "--type=merge", f"--patch={json.dumps(patch)}"
        )
        fixes = (Fix("let postrender grow them", recreate=True, options=("--grow-claims",)), Fix(command=command))
        message = f"these claims are smaller than their template's {size}: {', '.join(names)}"
        yield warning(owner, message, *fixes)


def _cannot_follow(owner: Resource, template: Object, claims: list[Resource]) -> Iterator[Problem]:
    if larger := [claim.name for claim in claims if _is_less(template, claim.data)]:
        message = f"a claim cannot shrink, so only new ones get the smaller size, and not {', '.join(larger)}"
        yield warning(owner, message)
    wanted = get(template, _CLASS)
    if others := [claim.name for claim in claims if wanted is not None and get(claim.data, _CLASS) != wanted]:
        message = f"a claim cannot change its class, so only new ones get the new class, and not {', '.join(others)}"
        yield warning(owner, message)


def _is_less(one: Object, other: Object) -> bool:
    first, second = quantity(get(one, _SIZE)), quantity(get(other, _SIZE))
    return isinstance(first, Fraction) and isinstance(second, Fraction) and first < second
