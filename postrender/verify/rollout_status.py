"""What a workload's controller says of its rollout. For built-in kinds this follows `kubectl rollout status`."""

import math
import re
from typing import NamedTuple

from postrender.config.rules import RolloutRule
from postrender.manifest.pointer import Object, find, get, get_text
from postrender.manifest.resource import Resource
from postrender.verify.targets import Target, is_custom

NOT_SEEN = "its controller has not seen it yet"


class RolloutStatus(NamedTuple):
    waiting: str | None = None  # for what; None if nothing is left to wait for
    has_failed: bool = False
    unchecked: str | None = None


def rollout_status(target: Target, own: Resource, template_owner: Object | None, wanted: int) -> RolloutStatus:
    rule = target.rule.rollout
    if is_custom(own) and not get(own.data, "/status"):
        return RolloutStatus(unchecked="no controller reports on its rollout, so only its pods were checked")
    reasons = [reason for case, reason in target.rule.warnings if case.holds_for(own)]
    kept = partition(rule, own, wanted) if rule else 0
    by_design = f"some pods may keep an older template, because {' and '.join(reasons)}" if reasons else None
    if len(reasons) > bool(kept):  # with a partition alone, the rest of its pods do roll
        return RolloutStatus(unchecked=by_design)
    if _is_behind(own, template_owner):
        return RolloutStatus(NOT_SEEN, unchecked=by_design)
    if not rule:
        return RolloutStatus(unchecked="its rule has no `rollout`, so only its pods were checked")
    if failure := next((reason for case, reason in rule.failed if case.holds_for(own)), None):
        return RolloutStatus(failure, has_failed=True)
    return RolloutStatus(_unfinished(rule, own, wanted, kept), unchecked=by_design)


def _is_behind(own: Resource, template_owner: Object | None) -> bool:
    """Argo Rollouts writes these numbers as text. Other custom kinds may not have them at all."""
    seen = get_text(own.data, "/status/observedGeneration") or ("" if is_custom(own) else "0")
    pairs = ((seen, own.data), (get_text(own.data, "/status/workloadObservedGeneration"), template_owner))
    return any(text.isdecimal() and int(text) < _number(data, "/metadata/generation") for text, data in pairs)


def _unfinished(rule: RolloutRule, own: Resource, wanted: int, kept: int) -> str | None:
    updated, available, total = (_number(own.data, field) for field in (rule.updated, rule.available, rule.total))
    if rule.updated and updated < wanted - kept:
        reasons = (reason for _, reason in find(own.data, "/status/conditions/*/reason"))
        refused = ", and the server refuses to create more" if "FailedCreate" in reasons else ""
        return f"{updated} of {wanted - kept} pods are updated{refused}"
    if rule.total and total > updated:
        return "1 old pod is left" if total - updated == 1 else f"{total - updated} old pods are left"
    if rule.available and available < wanted:
        return f"{available} of {wanted} pods are available"
    if len({get_text(own.data, pointer) for pointer in rule.revisions}) > 1:
        return "its newest revision is not ready"
    return "its controller has not finished the rollout" if rule.unfinished and rule.unfinished.holds_for(own) else None


def partition(rule: RolloutRule, own: Resource, wanted: int) -> int:
    """How many pods keep their template by design."""
    percent = re.fullmatch(r"(\d+)%", get_text(own.data, rule.partition)) if rule.partition else None
    return math.ceil(wanted * int(percent[1]) / 100) if percent else _number(own.data, rule.partition)


def _number(data: Object | None, pointer: str | None) -> int:
    """Controllers leave out a count that is zero."""
    value = get(data, pointer) if pointer else None
    return value if isinstance(value, int) else 0
