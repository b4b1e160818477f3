"""The places in which one object names another: makes them follow a rename, and finds those that cannot."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from postrender.config.load import Config
from postrender.context import Context
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import find, get, get_text, parent, strings
from postrender.manifest.resource import Index, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.commands import NAME, Command, commands_of

BEFORE_THE_RENAME = {"pre-upgrade", "pre-rollback"}  # such a hook means the old object, often to delete it


class Reference(NamedTuple):
    pointer: str
    target: Resource
    shared: bool = False  # one name in an RBAC rule may stand for other objects too


class Mention(NamedTuple):
    """A field or a command that seems to have the old name of a renamed object."""

    resource: Resource
    pointer: str
    target: Resource
    is_command: bool = False


def references_of(resource: Resource, config: Config, index: Index) -> Iterator[Reference]:
    """The fields of this object that name an object of the index, by the `references` table."""
    pod, kind = config.workload_of(resource), resource.kind
    specs = [] if pod else embedded_pod_specs(resource, "/spec")
    for rule in config.references:
        if rule.scope.kind == "Pod":
            paths = [pod.pointer + rule.path] if pod else [spec + rule.path.removeprefix("/spec") for spec in specs]
        elif rule.scope.kind == kind and rule.scope.has_kind_of(resource):
            paths = [rule.path]
        else:
            continue
        for pointer, name in (entry for path in paths for entry in find(resource.data, path)):
            if not isinstance(name, str):
                continue
            if rule.to == "*":
                yield from _granted(resource, pointer, name, index)
                continue
            beside = get(resource.data, parent(pointer)) if pointer.endswith("/name") else None
            namespace = get_text(beside, "/namespace") or resource.namespace
            if target := index.find(get_text(beside, "/kind") or rule.to, name, namespace):
                yield Reference(pointer, target)


def _granted(role: Resource, pointer: str, name: str, index: Index) -> Iterator[Reference]:
    """The objects that one of the `resourceNames` of an RBAC rule stands for."""
    rule = get(role.data, parent(parent(pointer)))
    plurals = {str(plural).partition("/")[0] for _, plural in find(rule, "/resources/*")}
    everywhere = role.kind == "ClusterRole"
    for kind in index.kinds:
        if plurals.isdisjoint({"*", kind.lower() + "s", kind.lower() + "es", kind.lower()[:-1] + "ies"}):
            continue
        shared = (everywhere or len(plurals) > 1 or "*" in plurals) and isinstance(rule["resourceNames"], list)
        targets = index.in_any_namespace(kind, name) if everywhere else [index.find(kind, name, role.namespace)]
        yield from (Reference(pointer, target, shared) for target in targets if target)


def follow(resource: Resource, reference: Reference) -> None:
    name = reference.target.name
    if not reference.shared:
        resource.put(reference.pointer, name)
    elif name not in get(resource.data, parent(reference.pointer)):
        resource.apply({"op": "add", "path": parent(reference.pointer) + "/-", "value": name})


class CommandReferences:
    """The objects that one command names, and how their new names get into it.

    A name that is not sure is replaced only where the deployed command has a new name already.
    """

    def __init__(self, command: Command, deployed: Command | None, index: Index, context: Context) -> None:
        self._command = command
        self._deployed_text = deployed.text if deployed else ""
        self._sure = _sure_targets(command, index)
        # The targets that an earlier upgrade has renamed, by their names in the release.
        self._by_deployed_name = _renamed_earlier(set(self._sure.values()), context)
        if deployed and deployed.text != command.text:
            words, old_words = set(NAME.findall(command.text)), set(NAME.findall(deployed.text))
            namesakes = {each for kind in index.kinds for word in words for each in index.in_any_namespace(kind, word)}
            renamed = _renamed_earlier(namesakes - {command.resource}, context)
            self._by_deployed_name |= {name: each for name, each in renamed.items() if name in old_words}

    @property
    def targets(self) -> list[Resource]:
        followed_before = (self._by_deployed_name[name] for name in sorted(self._by_deployed_name))
        return list(dict.fromkeys([*self._sure.values(), *followed_before]))

    def follow(self) -> None:
        """Writes the current names of the targets into the command."""
        if all(target.name == target.chart_name for target in self.targets):
            return
        names = {start: target.name for start, target in self._sure.items()}
        if self._as_in_chart(self._command.text) == self._as_in_chart(self._deployed_text):
            names |= self._names_in_unchanged_command()
        else:
            names |= self._names_in_changed_command()
        self._command.replace_names(names)

    def _names_in_unchanged_command(self) -> dict[int, str]:
        """While a target keeps its name, each word for it stays as it is deployed. Any other would restart pods."""
        names = {}
        likely = self._likely_targets()
        for word, deployed_word in zip(
            NAME.finditer(self._command.text), NAME.findall(self._deployed_text), strict=True
        ):
            target = self._sure.get(word.start()) or self._by_deployed_name.get(deployed_word)
            if not target or word[0] != target.chart_name:
                continue
            if self._by_deployed_name.get(target.name) is target:
                names[word.start()] = deployed_word
            elif deployed_word in likely:
                names[word.start()] = target.name
        return names

    def _names_in_changed_command(self) -> dict[int, str]:
        """Where the deployed command has `job migrate-1a2b3c4d`, `job migrate` is followed again."""
        likely = self._likely_targets()
        followed = {
            (self._as_in_chart(before), likely[name].chart_name): likely[name].name
            for before, name in pairwise(NAME.findall(self._deployed_text))
            if name in likely
        }
        pairs = pairwise(NAME.finditer(self._command.text))
        return {word.start(): name for before, word in pairs if (name := followed.get((before[0], word[0])))}

    def _likely_targets(self) -> dict[str, Resource]:
        earlier = self._by_deployed_name.items()
        return {name: each for name, each in earlier if self._command.probably_names(each)}

    def _as_in_chart(self, text: str) -> str:
        chart_names = {name: target.chart_name for name, target in self._by_deployed_name.items()}
        return NAME.sub(lambda word: chart_names.get(word[0], word[0]), text)


def references_in_commands(resource: Resource, index: Index, context: Context) -> list[CommandReferences]:
    commands = {} if resource.hooks & BEFORE_THE_RENAME else commands_of(resource, context.namespace)
    deployed = context.revisions.deployed.find(resource) if commands else None
    old = commands_of(deployed, context.namespace) if deployed else {}
    return [CommandReferences(command, old.get(key), index, context) for key, command in commands.items()]


def _renamed_earlier(resources: set[Resource], context: Context) -> dict[str, Resource]:
    """Those that the deployed revision has under another name than the chart's, by that name."""
    pairs = ((context.revisions.deployed.find(each), each) for each in resources)
    return {old.name: each for old, each in pairs if old and old.name != each.chart_name}


def _sure_targets(command: Command, index: Index) -> dict[int, Resource]:
    """The objects that the command surely names, by the position of each name."""
    targets = {}
    for sure in command.sure_names:
        kind = sure.kind_among(index.kinds)
        target = index.find(kind, sure.name, sure.namespace) if kind else None
        if target and target is not command.resource and sure.has_type_of(target):
            targets[sure.start] = target
    return targets


def old_names_in(
    stream: Stream, other_resources: list[Resource], renamed: list[Resource], namespace: str
) -> Iterator[Mention]:
    """The commands and other fields that still hold the chart's name of a renamed object, with its kind close by.

    The name alone means little, since many objects of a chart share one.
    """
    by_name: dict[str, list[Resource]] = {}
    for target in renamed:
        by_name.setdefault(target.chart_name, []).append(target)
    resources = list(other_resources)
    for document in stream.documents:
        if document.kind != "CustomResourceDefinition" and not by_name.keys().isdisjoint(NAME.findall(document.text)):
            resources += document.resources
    for resource in resources:
        if not resource.hooks & BEFORE_THE_RENAME:
            yield from (each for each in _mentions(resource, by_name, namespace) if each.target is not resource)


def _mentions(resource: Resource, by_name: dict[str, list[Resource]], namespace: str) -> Iterator[Mention]:
    commands = commands_of(resource, namespace).values()
    for command in commands:
        for name in sorted(command.words & by_name.keys()):
            for target in by_name[name]:
                if command.surely_names(target) or command.probably_names(target):
                    yield Mention(resource, command.pointer_of(name), target, is_command=True)
    arguments = {pointer for command in commands for pointer in command.arguments}
    lines = ((at, line) for at, text in strings(resource.data) if at not in arguments for line in text.splitlines())
    for pointer, line in lines:
        for name in sorted(set(NAME.findall(line)) & by_name.keys()):
            targets = (target for target in by_name[name] if _is_kind_near(resource, pointer, line, target))
            yield from (Mention(resource, pointer, target) for target in targets)


def _is_kind_near(resource: Resource, pointer: str, line: str, target: Resource) -> bool:
    beside = get(resource.data, parent(pointer)) if parent(pointer) else None
    if kind := get_text(beside, "/kind"):
        return kind == target.kind
    variable = get_text(beside, "/name") if pointer.endswith("/value") else ""
    near = " ".join([*pointer.split("/")[-2:], variable, line.replace(target.chart_name, "")])
    return target.kind.lower() in re.sub(r"[-_]", "", near).lower()
