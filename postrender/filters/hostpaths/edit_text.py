"""Rewrites the paths in one text, and says what became of each."""

import json
import re
from collections.abc import Iterator

from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.outcomes import Moved, Outcome, Undecided
from postrender.filters.hostpaths.paths_in_text import Answer, Left
from postrender.filters.hostpaths.readers import Reader, Readers
from postrender.filters.hostpaths.texts import Text, paths_in
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import get
from postrender.manifest.resource import Resource

_REASONS = {
    Left.PREFIXED: "the program seems to open it as {seen_at}, which now shows the node's {on_node}",
    Left.UNSURE: "it moves to {on_node} on the node, which the container sees at {seen_at}, "
    "but the text may mean a path in the container",
    Left.NOT_MOUNTED: "it moves to {on_node} on the node, which no mount shows to the container",
    Left.LEAVES_MOUNT: "it moves to {on_node} on the node, which no mount shows to the container; mount that too",
    Left.MOUNT_LEAVES: "{on_node} stays in place on the node, but the mount that showed it has moved; mount it too",
}
_WHEN_TO_PATCH = {
    Left.PREFIXED: "Only if the program puts no folder before it",
    Left.UNSURE: "If it is meant for the node",
    Left.NOT_MOUNTED: "If it is meant for the node",
}
# A patch holds the whole text. If that is more than one flag and a few paths, it may include a password.
_ONLY_PATHS = re.compile(r"(?:--?[\w.-]+[= ])?(?:(?:(?:unix|file):)?/[\w./@+-]*(?:[,: ](?!\Z)|\Z)){1,8}")
_LONGEST_PATCH = 1000


def edit_text(resource: Resource, text: Text, readers: Readers, all_moves: list[Moves]) -> list[Outcome]:
    """Rewrites each path on which all readers agree. `all_moves` has every set of rules that may apply."""
    # A host mount can show a moved path under any name, so only a text with no such reader can be skipped.
    if not (readers.have_host_mounts or any(word in text.value for moves in all_moves for word in moves.words)):
        return []
    outcomes: list[Outcome] = []
    pieces = []
    done = 0
    for match, opener in paths_in(text):
        path = match[0]
        of_readers = list(readers.answers(path, opener, text.key))
        answers = [answer for _, of_nodes in of_readers for answer in of_nodes]
        targets = sorted({answer.path for answer in answers})
        if disputed := next((each for each in of_readers if len({answer.path for answer in each[1]}) > 1), None):
            outcomes.append(_block(resource, text, path, *disputed))
        elif len(targets) > 1:
            why = "the containers that read it need it at different paths"
            outcomes.append(Finding(FindingType.WARNING, resource, f"{text.place}: {path} is left as it is: {why}"))
        elif not answers:
            outcomes += _warn_of_unread(resource, text, path, all_moves)
        else:
            outcomes += (finding for answer in answers for finding in _explain(resource, text, match, answer))
            if targets != [path]:
                pieces += [text.value[done : match.start()], targets[0]]
                done = match.end()
                outcomes.append(Moved(resource, f"{text.place}: {path} becomes {targets[0]}"))
    if text.key and (resource.kind == "Secret" or not isinstance(get(resource.data, text.pointer), str)):
        message = f"{text.place} names a host path that moves; such data is never edited"
        is_stale = any(isinstance(each, Moved | Undecided) for each in outcomes)
        return [Finding(FindingType.WARNING, resource, message)] if is_stale else []
    if pieces:
        resource.put(text.pointer, "".join(pieces) + text.value[done:])
    return outcomes


def _block(resource: Resource, text: Text, path: str, reader: Reader, answers: list[Answer]) -> Undecided:
    places = "; ".join(f"{answer.path} on {nodes}" for answer, nodes in zip(answers, reader.nodes, strict=True))
    message = (
        f"{text.place}: the nodes disagree about {path}. It is {places}. "
        "Give the pods a nodeSelector for one kind of node, or add a hostPaths rule"
    )
    return Undecided(resource, message)


def _warn_of_unread(resource: Resource, text: Text, path: str, all_moves: list[Moves]) -> Iterator[Finding]:
    for move in (moves.of(path) for moves in all_moves):
        unread = (
            f"{text.place}: {path} is left as it is: it moves to {move.path} on the node, but no pod here reads this"
        )
        for warning in (unread,) if move.matters else move.warnings:
            yield Finding(FindingType.WARNING, resource, warning)


def _explain(resource: Resource, text: Text, match: re.Match[str], answer: Answer) -> Iterator[Finding]:
    yield from (Finding(FindingType.WARNING, resource, warning) for warning in answer.warnings)
    if not answer.left:
        return
    message = f"{text.place}: {match[0]} is left as it is: {_REASONS[answer.left].format(**answer._asdict())}"
    ways: tuple[str, ...] = ()
    if condition := _WHEN_TO_PATCH.get(answer.left):
        if len(text.value) <= _LONGEST_PATCH and _ONLY_PATHS.fullmatch(text.value):
            message += f". {condition}, add this patch to the config"
            ways = (_patch(resource, text, text.value[: match.start()] + answer.on_node + text.value[match.end() :]),)
        else:
            message += f". {condition}, change it in the chart's values, or patch {text.pointer}"
    kind = FindingType.NOTE if answer.left is Left.PREFIXED else FindingType.WARNING
    yield Finding(kind, resource, message, fixes=ways)


def _patch(resource: Resource, text: Text, new: str) -> str:
    """A config entry that replaces the text. It fails if a later chart has something else at this position."""
    target = {"kind": resource.kind, "name": resource.chart_name}
    if resource.namespace:
        target["namespace"] = resource.namespace
    operations = [
        {"op": "test", "path": text.pointer, "value": text.value},
        {"op": "replace", "path": text.pointer, "value": new},
    ]
    return "patches: " + json.dumps([{"target": target, "patch": operations}], ensure_ascii=False)
