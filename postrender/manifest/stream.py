"""A stream of YAML documents, parsed on demand and written back with only the edited text changed."""

import json
import pickle
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from postrender.errors import Error
from postrender.manifest.parse import AliasBudget, Node, YamlError, body_start, check_syntax, parse
from postrender.manifest.pointer import Object
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.scalars import inline
from postrender.manifest.splice import splice

# At the start of a line, `---` ends a document wherever it stands, even within a scalar.
_SEPARATOR = re.compile(r"\n---(?![^ \t\r\n])")
_KIND_LINE = re.compile(r"""\n(?:kind|"kind"|'kind'|<<)[ \t]*:(.*)""")
_KIND = re.compile(r"""\s+["']?(\w+)["']?\s*""")
_LARGE_CRD = 100_000


class Document:
    __slots__ = (
        "_checked", "_comes_from_helm_4", "_packed", "_resources", "_root", "_value", "edited", "kind", "number",
        "stream", "text",
    )  # fmt: skip

    def __init__(self, text: str, number: int, stream: "Stream") -> None:
        self.text = text
        self.number = number
        self.stream = stream
        self.edited = False
        self._checked = False
        self._comes_from_helm_4: bool | None = None
        self._value: Any = None
        self._root: Node | None = None
        self._packed = b""
        self._resources: list[Resource] | None = None
        lines = _KIND_LINE.findall("\n" + text)
        kind = _KIND.fullmatch(lines[0]) if len(lines) == 1 else None
        # None if only a parse can tell.
        self.kind = kind[1] if kind and not kind[1].endswith("List") else None

    def may_hold(self, kinds: Container[str]) -> bool:
        """Whether the document may have an object of one of these kinds. It does not parse the document."""
        return self.kind is None or self.edited or self.kind in kinds

    def may_mention(self, words: Iterable[str]) -> bool:
        return self.edited or any(word in self.text for word in words)

    @property
    def comes_from_helm_4(self) -> bool:
        """Whether it has Helm 4's annotation. This is asked for each item of a List, so the text is searched once."""
        if self._comes_from_helm_4 is None:
            self._comes_from_helm_4 = HELM_FILENAME in self.text
        return self._comes_from_helm_4

    @property
    def resources(self) -> list[Resource]:
        if self._resources is None:
            root = self._load()
            self._value = root.value
            self.stream.room_for_positions -= len(self.text)
            if self.stream.room_for_positions > 0:
                # The splicer needs the old values too. This is far faster than deepcopy.
                self._root = root
                self._value = pickle.loads(pickle.dumps(root.value))
            self._resources = list(self._objects(self._value))
        return self._resources

    def original(self) -> list[Resource]:
        """A new copy of the objects, without any edits."""
        # Packed, they take no more memory than the text.
        self._packed = self._packed or pickle.dumps(self._load().value)
        return list(self._objects(pickle.loads(self._packed)))

    def check(self) -> None:
        # Large CRDs are most of a large stream, and checking them would add a quarter to its time.
        if self._checked or (self.kind == "CustomResourceDefinition" and len(self.text) > _LARGE_CRD):
            return
        if self.kind:
            self._read(check_syntax)
        else:
            self._load()

    def render(self) -> str:
        if not self.edited:
            return self.text
        start = body_start(self.text)
        head, body = self.text[:start], self.text[start:]
        text = splice(body, self._root or parse(body), self._value)
        if not self._means_value(text):
            from postrender.manifest.rewrite import rewrite

            text = rewrite(body, self._value)
            if not self._means_value(text):
                raise Error(f"{self._place(0)}: the edit cannot be written safely; this is a bug in postrender")
        return head + text

    def _means_value(self, text: str) -> bool:
        try:
            return json.dumps(parse(text).value, sort_keys=True) == json.dumps(self._value, sort_keys=True)
        except YamlError:
            return False

    def _load(self) -> Node:
        root: Node = self._read(parse)
        if not isinstance(root.value, dict | None):
            raise Error(f"{self._place(root.start)}: expected a Kubernetes object, which is a mapping")
        return root

    def _read(self, reader: Callable[[str, AliasBudget], Any]) -> Any:
        start = body_start(self.text)
        try:
            result = reader(self.text[start:], AliasBudget() if self._checked else self.stream.alias_budget)
        except YamlError as error:
            raise Error(f"{self._place(start + error.offset)}: {error}") from None
        self._checked = True
        return result

    def _objects(self, value: Any) -> Iterator[Resource]:
        if not isinstance(value, dict) or not isinstance(value.get("kind"), str):
            return
        if value["kind"].endswith("List") and isinstance(value.get("items"), list):
            for item in value["items"]:
                yield from self._objects(item)
        else:
            yield Resource(value, self)

    def _place(self, offset: int) -> str:
        before = sum(document.text.count("\n") for document in self.stream.documents[: self.number - 1])
        line = before + self.text.count("\n", 0, min(offset, len(self.text.rstrip()))) + 1
        source = re.search(rf"""(?m)(?:^# Source: |{HELM_FILENAME}: ')([^'\r\n]+)""", self.text)
        return f"{source[1] if source else f'document {self.number}'}, line {line} of {self.stream.origin}"


class Stream:
    def __init__(self, text: str, origin: str = "the input") -> None:
        self.origin = origin
        self._text = text
        self.alias_budget = AliasBudget()
        # Keeping a document's positions saves a parse when it is edited, but takes many times its size.
        self.room_for_positions = 500_000
        starts = [0, *(separator.start() + 1 for separator in _SEPARATOR.finditer(text))]
        spans = zip(starts, [*starts[1:], len(text)], strict=True)
        self.documents = [Document(text[start:end], number, self) for number, (start, end) in enumerate(spans, 1)]

    def unedited(self) -> "Stream":
        return Stream(self._text, self.origin)

    def append(self, data: Object) -> Resource:
        """Adds an object as a new document. Its text is all quoted, so Helm 4 cannot change its line breaks."""
        last = self.documents[-1]
        if not last.text.endswith("\n"):
            last.text += "\n"
        fields = "".join(f"{key}: {inline(value)}\n" for key, value in data.items())
        self.documents.append(Document(f"---\n{fields}", len(self.documents) + 1, self))
        return self.documents[-1].resources[0]

    def everything(self) -> list[Resource]:
        return [resource for document in self.documents for resource in document.resources]

    def sent_by_helm(self) -> list[Resource]:
        """The objects of the release, without its hooks."""
        return [resource for resource in self.everything() if resource.name and not resource.hooks]

    def select(self, kinds: Container[str]) -> list[Resource]:
        documents = (document for document in self.documents if document.may_hold(kinds))
        return [resource for document in documents for resource in document.resources if resource.kind in kinds]

    def mentioning(self, *words: str) -> list[Resource]:
        """The objects that may contain one of the words."""
        documents = (document for document in self.documents if document.may_mention(words))
        return [resource for document in documents for resource in document.resources]

    def has_objects(self) -> bool:
        return any(document.kind or document.original() for document in self.documents)

    def check(self) -> None:
        """Finds broken YAML in the documents that no transform has read."""
        for document in self.documents:
            document.check()

    def render(self) -> list[str]:
        return [document.render() for document in self.documents]
