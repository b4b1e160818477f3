"""Objects that a container names in its command and arguments, as in `kubectl wait job/migrate`."""

import re
from collections.abc import Iterator
from functools import cached_property

from postrender.config.kinds import kind_named
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import Object, find, get_text
from postrender.manifest.resource import Index, Resource

_BREAK = "\0"  # between two arguments
_GAP = rf"(?:[ \t{_BREAK}]|\\\n)+"
_SHELL_WORD = re.compile(rf"[^ \t{_BREAK}]+")
_OPTION_WITH_VALUE = re.compile(r"--[\w-]+=\S*")
_KIND = r"(?<![\w./-])(?P<kind>[A-Za-z-]+)(?:\.[a-z0-9.]+)?"  # job, or jobs.batch
_NAME = r"[a-z0-9][a-z0-9.-]*(?<![.-])"
_WHOLE_NAME = re.compile(rf"['\"]?(?P<name>{_NAME})(?![\w/$]|[.-][\w$])")
_KIND_AT_END = re.compile(rf"{_KIND}\Z")
_KIND_SLASH_NAME = re.compile(rf"{_KIND}/(?={_WHOLE_NAME.pattern})")
_JOB_LABEL = re.compile(rf"(?:(?<![\w-])|(?<=-l))(?P<kind>job)-name==?{_WHOLE_NAME.pattern}")
_FILE_PATH = re.compile(r"(?<![\w/:})])(?!/apis?/)(?:/[\w.-]+)+")
_NAMESPACE = re.compile(rf"(?<![\w-])(?:-n|--namespace)(?:=|{_GAP})['\"]?([^\s'\";{_BREAK}]+)")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_KUBERNETES_CLIENT = re.compile(r"kubectl|\boc\b|wait[-_]for")
_WORD = re.compile(r"[\w.-]+")

_Span = tuple[int, int]


class Command:
    """One container's command and arguments."""

    def __init__(self, resource: Resource, pointer: str, container: Object, namespace: str) -> None:
        self.resource = resource
        self.pointer = pointer
        self._container = container
        self._own_namespace = resource.namespace or namespace
        self._arguments = {
            at: argument
            for part in ("/command/*", "/args/*")
            for at, argument in find(container, part, pointer)
            if isinstance(argument, str) and _BREAK not in argument
        }
        self.text = _BREAK.join(self._arguments.values())

    def targets(self, index: Index) -> list[Resource]:
        """The objects that the command clearly names."""
        return list(dict.fromkeys(self._mentions(index).values()))

    def follow(self, targets: list[Resource], index: Index) -> None:
        """Writes the current names of these objects into the command."""
        if not targets:
            return
        wanted = set(targets)
        pieces = []
        done = 0
        for (start, end), target in self._mentions(index).items():
            if target in wanted:
                pieces += [self.text[done:start], target.name]
                done = end
        text = "".join(pieces) + self.text[done:]
        for (pointer, old), new in zip(self._arguments.items(), text.split(_BREAK), strict=False):
            if new != old:
                self.resource.put(pointer, new)

    def may_name_old(self, target: Resource) -> bool:
        """Whether the command holds the target's kind and old name, and not its new name."""
        words = self._expanded_words
        if target.chart_name not in words or target.name in words or not self._can_name(target.kind):
            return False
        is_elsewhere = self._namespace not in (None, target.namespace or self._own_namespace)
        parts = {part for word in words - {target.chart_name} for part in re.split(r"[-_.]", word)}
        return not is_elsewhere and any(kind_named(part, [target.kind]) for part in parts)

    def _mentions(self, index: Index) -> dict[_Span, Resource]:
        """The objects that the text names, by the position of the name, from left to right."""
        mentions = {}
        for span, kind_word in sorted(_names_with_kinds(self.text)):
            kind = kind_named(kind_word, index.kinds)
            if kind and self._can_name(kind) and self._namespace is not None:
                target = index.find(kind, self.text[slice(*span)], self._namespace)
                if target and target is not self.resource:
                    mentions[span] = target
        return mentions

    def _can_name(self, kind: str) -> bool:
        # Many small programs wait for a Job. For other kinds it takes a client: `secret/db` may be a path in Vault.
        return kind == "Job" or self._runs_kubernetes_client

    @cached_property
    def _runs_kubernetes_client(self) -> bool:
        return bool(_KUBERNETES_CLIENT.search(f"{self.text} {get_text(self._container, '/image')}"))

    @cached_property
    def _expanded_words(self) -> set[str]:
        """The words, with known variables replaced by their values, and file paths by their last part."""
        expanded = _VARIABLE.sub(lambda variable: self._variables.get(variable[1]) or variable[0], self.text)
        return set(_WORD.findall(_FILE_PATH.sub(lambda path: path[0].rpartition("/")[2], expanded)))

    @cached_property
    def _namespace(self) -> str | None:
        """The namespace that the command works in, or None if it is unknown."""
        named = {self._namespace_named(word) for word in _NAMESPACE.findall(self.text)}
        if not named:
            return self._own_namespace
        return named.pop() if len(named) == 1 else None

    def _namespace_named(self, word: str) -> str | None:
        if variable := _VARIABLE.fullmatch(word):
            return self._variables.get(variable[1])
        return word if re.fullmatch(_NAME, word) else None

    @cached_property
    def _variables(self) -> dict[str, str | None]:
        """The container's environment. A value is None if the manifest does not show it."""
        variables: dict[str, str | None] = {}
        for _, entry in find(self._container, "/env/*"):
            is_namespace = get_text(entry, "/valueFrom/fieldRef/fieldPath") == "metadata.namespace"
            value = self._own_namespace if is_namespace else get_text(entry, "/value") or None
            variables.setdefault(get_text(entry, "/name"), value)
        return variables


def _names_with_kinds(text: str) -> Iterator[tuple[_Span, str]]:
    """The position of each possible name, with the word that may be its kind."""
    for pattern in (_KIND_SLASH_NAME, _JOB_LABEL):
        for match in pattern.finditer(text):
            yield match.span("name"), match["kind"]
    yield from _names_after_kinds(text)


def _names_after_kinds(text: str) -> Iterator[tuple[_Span, str]]:
    """Finds `job NAME` and `job --timeout=5m NAME`, reading each word once."""
    text = text.replace("\\\n", "  ")  # of the same length, so that positions stay right
    in_last_word: list[str] = []
    before_options: list[str] = []
    for word in _SHELL_WORD.finditer(text):
        if name := _WHOLE_NAME.match(text, word.start()):
            yield from ((name.span("name"), kind) for kind in before_options + in_last_word)
            before_options = []
        elif _OPTION_WITH_VALUE.fullmatch(word[0]):
            before_options += in_last_word
        elif text[word.start() - 1] != _BREAK:  # a list of arguments is one command, but a script may go on to the next
            before_options = []
        in_last_word = _KIND_AT_END.findall(word[0])


def commands_of(resource: Resource, namespace: str) -> Iterator[Command]:
    for spec in embedded_pod_specs(resource, "/spec"):
        for pattern in ("/initContainers/*", "/containers/*"):
            for pointer, container in find(resource.data, spec + pattern):
                if isinstance(container, dict) and ("command" in container or "args" in container):
                    yield Command(resource, pointer, container, namespace)
