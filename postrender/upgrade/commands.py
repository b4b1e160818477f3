"""Objects that a container names in its command and arguments, as in `kubectl wait job/migrate`."""

import re
from collections.abc import Iterator
from functools import cached_property

from postrender.config.upgrades import upgrade_rules
from postrender.manifest.index import Index
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import Object, find, get_text
from postrender.manifest.resource import Resource

_BREAK = "\0"  # between two arguments
_GAP = rf"(?:[ \t{_BREAK}]|\\\n)+"
_NAME = r"[a-z0-9][a-z0-9.-]*(?<![.-])"
_KIND_AND_NAME = re.compile(
    rf"(?<![\w./-])(?=([A-Za-z-]+)(?:\.[a-z0-9.]+)?(?:/|{_GAP}(?:--[\w-]+=\S+?{_GAP})*)['\"]?({_NAME})(?![\w/$]|[.-][\w$]))"
)
_JOB_LABEL = re.compile(rf"(?:(?<![\w-])|(?<=-l))(job)-name==?['\"]?({_NAME})(?![\w/$]|[.-][\w$])")
_FILE_PATH = re.compile(r"(?<![\w/:})])(?!/apis?/)(?:/[\w.-]+)+")
_NAMESPACE = re.compile(rf"(?<![\w-])(?:-n|--namespace)(?:=|{_GAP})['\"]?([^\s'\";{_BREAK}]+)")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_KUBERNETES_CLIENT = re.compile(r"kubectl|\boc\b|wait[-_]for")
_WORD = re.compile(r"[\w.-]+")


class Command:
    """One container's command and arguments."""

    def __init__(self, resource: Resource, pointer: str, container: Object, namespace: str) -> None:
        self.resource, self.pointer, self._container = resource, pointer, container
        self._own_namespace = resource.namespace or namespace
        self._words = {
            at: word
            for part in ("/command/*", "/args/*")
            for at, word in find(container, part, pointer)
            if isinstance(word, str) and _BREAK not in word
        }
        self.text = _BREAK.join(self._words.values())

    def targets(self, index: Index) -> list[Resource]:
        """The objects that it surely names."""
        return list(dict.fromkeys(target for _, target in self._mentions(index)))

    def follow(self, targets: list[Resource], index: Index) -> None:
        text = self.text
        for match, target in reversed(list(self._mentions(index))):
            if target in targets:
                text = text[: match.start(2)] + target.name + text[match.end(2) :]
        for (pointer, old), new in zip(self._words.items(), text.split(_BREAK), strict=False):
            if new != old:
                self.resource.put(pointer, new)

    def may_name_old(self, target: Resource) -> bool:
        """Whether it holds the target's kind and old name, and not the new one."""
        expanded = _VARIABLE.sub(lambda variable: self._value_of(variable[0]) or variable[0], self.text)
        words = set(_WORD.findall(_FILE_PATH.sub(lambda path: path[0].rpartition("/")[2], expanded)))
        if target.chart_name not in words or target.name in words or not self._can_name(target.kind):
            return False
        is_elsewhere = self._namespace not in (None, target.namespace or self._own_namespace)
        parts = {part for word in words - {target.chart_name} for part in re.split(r"[-_.]", word)}
        return not is_elsewhere and any(upgrade_rules().kind_named(part, [target.kind]) for part in parts)

    def _mentions(self, index: Index) -> Iterator[tuple[re.Match[str], Resource]]:
        matches = [*_KIND_AND_NAME.finditer(self.text), *_JOB_LABEL.finditer(self.text)]
        for match in sorted(matches, key=lambda each: each.start(2)):
            kind = upgrade_rules().kind_named(match[1], index.kinds)
            if kind and self._can_name(kind) and self._namespace is not None:
                target = index.find(kind, match[2], self._namespace)
                if target and target is not self.resource:
                    yield match, target

    def _can_name(self, kind: str) -> bool:
        """`secret/db` may be a path in Vault. Jobs are awaited by all sorts of small programs."""
        return kind == "Job" or bool(_KUBERNETES_CLIENT.search(f"{self.text} {get_text(self._container, '/image')}"))

    @cached_property
    def _namespace(self) -> str | None:
        """The one that the command looks in; None if that cannot be told."""
        named = {self._value_of(word) for word in _NAMESPACE.findall(self.text)}
        return self._own_namespace if not named else named.pop() if len(named) == 1 else None

    def _value_of(self, word: str) -> str | None:
        if not (variable := _VARIABLE.fullmatch(word)):
            return word if re.fullmatch(_NAME, word) else None
        for _, entry in find(self._container, "/env/*"):
            if get_text(entry, "/name") == variable[1]:
                is_own = get_text(entry, "/valueFrom/fieldRef/fieldPath") == "metadata.namespace"
                return self._own_namespace if is_own else get_text(entry, "/value") or None
        return None


def commands_of(resource: Resource, namespace: str) -> Iterator[Command]:
    for spec in embedded_pod_specs(resource, "/spec"):
        for pattern in ("/initContainers/*", "/containers/*"):
            for pointer, container in find(resource.data, spec + pattern):
                if isinstance(container, dict) and ("command" in container or "args" in container):
                    yield Command(resource, pointer, container, namespace)
