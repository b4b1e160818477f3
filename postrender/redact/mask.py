"""Decides which parts of a field's value may be shown. Plans and logs are read by people who may not read Secrets."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from postrender.findings import HIDDEN
from postrender.manifest.differences import FieldChange
from postrender.manifest.line_diff import Lines, unified_diff
from postrender.manifest.pods import is_image
from postrender.manifest.pointer import Item, Path, get, get_text, join, keys_in, parent
from postrender.manifest.resource import ORIGINAL_NAME, Resource
from postrender.manifest.splice import block_lines
from postrender.redact.passwords import is_private_flag, is_private_name, starts_of_passwords, without_credentials
from postrender.redact.secret_values import SecretValues

# fmt: off
_PUBLIC_IN_A_SECRET: tuple[Path, ...] = (
    ("apiVersion",), ("kind",), ("type",), ("immutable",), ("metadata", "name"), ("metadata", "namespace"),
    ("metadata", "labels"), ("metadata", "annotations", ORIGINAL_NAME),
)
# The fields that hold a name, a kind or a role. So does any key that ends in `Name`, and any image.
_NAME_KEYS = {
    "name", "namespace", "kind", "apiVersion", "apiGroup", "apiGroups", "role", "roles", "resources", "resourceNames",
    "verbs", "serviceAccount",
}
# fmt: on
_NEVER_SHOWN = {"binaryData", "stringData", "encryptedData", "kubectl.kubernetes.io/last-applied-configuration"}
# A chart chooses the keys of these maps, so a key such as `name` says nothing about its value.
_FREE_FORM = {"data", "annotations", "parameters", *_NEVER_SHOWN}
# A key or a variable with such an ending holds an image or a role, even in those maps.
_IMAGE_OR_ROLE = ("image", "role", "roles")
# The hash of a Secret lets a reader test guesses, so an annotation with one of these words is hidden.
_HASH_WORDS = ("checksum", "hash")
_NAME = re.compile(r"[\w.:/*-]+(?:@sha\d+:\w+)?")
_SETTING = re.compile(r"""[\s-]*["']?(\w+)["']?: *["']?([^\s"',]+)["',\s]*""")
_JOINED_WORDS = re.compile(r"[A-Za-z0-9]+(?:[-_.:/@][A-Za-z0-9]+)*")
_PUNCTUATION = str.maketrans("-_.:/@", "      ")
_LONGEST_WHOLE_WORD = 5  # a longer text may also be the start of a name's word, as postgres is of postgresql
_LONGEST_PUBLIC_NUMBER = 3  # digits; a Secret's "1" must not hide a count of replicas
_LONGEST_ON_ONE_LINE = 60  # of a list or a map, as JSON


class Names:
    """The names, kinds, roles and images in some objects. They are collected when the first text is looked up."""

    def __init__(self, resources: Iterable[Resource], others: Iterable[str] = ()) -> None:
        self._resources = resources
        self._others = set(others)
        self._answers: dict[str, bool] = {}

    def include(self, text: str) -> bool:
        """Whether the text is one of the names, or some words of one."""
        if text not in self._answers:
            words = f" {text.translate(_PUNCTUATION)}{' ' if len(text) <= _LONGEST_WHOLE_WORD else ''}"
            self._answers[text] = bool(_JOINED_WORDS.fullmatch(text)) and words in self._words
        return self._answers[text]

    @cached_property
    def _words(self) -> str:
        names = {name for resource in self._resources for name in names_in(resource)} | self._others
        return "\n".join(f" {name.translate(_PUNCTUATION)} " for name in names)


def names_in(resource: Resource) -> Iterator[str]:
    """The names, kinds, roles and images in an object. The keys of a Secret are names too."""
    if resource.kind == "Secret":
        yield from (resource.kind, resource.name, *resource.content())
    else:
        yield from _names_below((), resource.data)


def _names_below(path: Path, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _names_below((*path, key), child)
    elif isinstance(value, list):
        for item in value:
            yield from _names_below((*path, Item(get_text(item, "/name"))), item)
    elif _is_name(path, value):
        yield value


def _is_name(path: Path, value: Any) -> bool:
    keys = keys_in(path)
    if not (keys and isinstance(value, str) and _NEVER_SHOWN.isdisjoint(keys)):
        return False
    is_name_key = keys[-1] in _NAME_KEYS or keys[-1].endswith("Name") or is_image(path)
    is_image_or_role = (_variable_at(path) or keys[-1]).lower().endswith(_IMAGE_OR_ROLE)
    return (is_image_or_role or (is_name_key and _FREE_FORM.isdisjoint(keys))) and bool(_NAME.fullmatch(value))


def _variable_at(path: Path) -> str:
    """The name in a path such as `env[NAME].value`, or else an empty string."""
    return path[-2].name if len(path) > 1 and path[-1] == "value" and isinstance(path[-2], Item) else ""


def is_never_a_secrets_value(path: Path, value: Any) -> bool:
    """Whether the value is not compared with those of Secrets, so that none has to be read for it."""
    is_small_number = isinstance(value, int) and len(str(value)) <= _LONGEST_PUBLIC_NUMBER
    return value is None or isinstance(value, bool) or is_small_number or _is_name(path, value)


class Mask:
    """Hides the values of some Secrets, and whatever looks like a password."""

    def __init__(self, secrets: Iterable[Resource], names: Names) -> None:
        self._names = names
        self.secret_values = SecretValues(secrets, names.include)

    def change(self, change: FieldChange, versions: list[Resource]) -> FieldChange:
        """The change as it may be shown, with a diff for a value of several lines. `versions` are of its object."""
        old, new = (self._in_place(change.path, value, versions) for value in (change.old, change.new))
        diff = change.diff
        if HIDDEN not in (old, new) and (_needs_lines(change.old) or _needs_lines(change.new)):
            diff = tuple(unified_diff(Lines(_lines(change.old), _lines(old)), Lines(_lines(change.new), _lines(new))))
        hide = self.secret_values.hidden_in_key
        path = tuple(Item(hide(step.name)) if isinstance(step, Item) else hide(step) for step in change.path)
        return change._replace(path=path, old=_line_count(old), new=_line_count(new), diff=diff)

    def value(self, value: Any, path: Path = (), is_private: bool = False, is_in_secret: bool = False) -> Any:
        """A copy of the same shape, with the secret parts hidden."""
        if isinstance(value, dict):
            is_in_secret = is_in_secret or (not path and value.get("kind") == "Secret")
            has_private_name = _has_private_name(value)
            return {
                self._key(key, index): self.value(
                    child, (*path, key), is_private or (key == "value" and has_private_name), is_in_secret
                )
                for index, (key, child) in enumerate(value.items())
            }
        if isinstance(value, list):
            return [
                self.value(item, path, is_private or _follows_private_flag(value, index), is_in_secret)
                for index, item in enumerate(value)
            ]
        if value is None:
            return None
        if is_private or (is_in_secret and not any(path[: len(each)] == each for each in _PUBLIC_IN_A_SECRET)):
            return HIDDEN
        if _is_name(path, value) or str(value).lower() in ("", "true", "false"):
            return value
        if _is_private_field(path):
            return HIDDEN
        if isinstance(value, str):
            return "\n".join(self.lines(value.split("\n")))
        return value if is_never_a_secrets_value(path, value) or self.line(str(value)) == str(value) else HIDDEN

    def lines(self, lines: list[str]) -> list[str]:
        """The lines of a file, as they may be shown."""
        lines = self.secret_values.hidden_across(lines)
        # A Secret's value may itself look like `name=value`, so a line with a password ends at its first hidden part.
        return [
            self.line(line) if start is None else self.line(line).partition(HIDDEN)[0][:start] + HIDDEN
            for line, start in zip(lines, starts_of_passwords(lines), strict=True)
        ]

    def line(self, line: str) -> str:
        """One line without the values of Secrets, and without what has the looks of a password."""
        if setting := _SETTING.fullmatch(line):
            key, value = setting.groups()
            # The line may be of any file, so a key such as `name` counts only if the release has that name.
            if _is_name(("data", key), value) or (_is_name((key,), value) and self._names.include(value)):
                return line
        return without_credentials(self.secret_values.hidden_in_line(line))

    def _in_place(self, path: Path, value: Any, versions: list[Resource]) -> Any:
        is_in_secret = any(version.kind == "Secret" for version in versions)
        return self.value(value, path, _is_beside_private_name(path, value, versions), is_in_secret)

    def _key(self, key: str, index: int) -> str:
        """Hidden keys get a number, so that two of them stay two."""
        shown = self.secret_values.hidden_in_key(key)
        return key if shown == key else f"{shown} {index + 1}"


def _is_private_field(path: Path) -> bool:
    keys = keys_in(path)
    holder, key = ["", "", *keys][-2:]
    if not _NEVER_SHOWN.isdisjoint(keys) or is_private_name(key):
        return True
    if holder == "annotations":
        return any(word in key.lower() for word in _HASH_WORDS)
    if variable := _variable_at(path):
        return is_private_name(variable)
    # A reference to a Secret names it, and holds nothing of it.
    return is_private_name(holder) and not (holder.lower().endswith(("secret", "secrets")) or key in ("name", "key"))


def _is_beside_private_name(path: Path, value: Any, versions: list[Resource]) -> bool:
    """Whether a neighbour that the path does not show marks the value as private.

    That is the name beside `env[0].value`, or the flag before `args[1]`. It is looked up in the versions of the
    object that have this value. If none has it, the value is taken for private.
    """
    is_argument = isinstance(value, str) and not _is_name(path, value) and _is_index(path[-1:])
    if not (is_argument or path[-1:] == ("value",)):
        return False
    names = [step.name if isinstance(step, Item) else step for step in path]
    pointer = "".join(join("", name) for name in names)
    holders = [get(version.data, parent(pointer)) for version in versions if get(version.data, pointer) == value]
    if not holders:
        return is_argument or _is_index(path[-2:-1])
    if is_argument:
        return any(isinstance(holder, list) and _follows_private_flag(holder, int(names[-1])) for holder in holders)
    return any(map(_has_private_name, holders))


def _is_index(step: Path) -> bool:
    return any(isinstance(each, Item) and each.name.isdecimal() for each in step)


def _has_private_name(item: Any) -> bool:
    return is_private_name(get_text(item, "/name")) or is_private_name(get_text(item, "/key"))


def _follows_private_flag(words: list[Any], index: int) -> bool:
    return index > 0 and isinstance(words[index - 1], str) and is_private_flag(words[index - 1])


def _needs_lines(value: Any) -> bool:
    if isinstance(value, dict | list):
        return len(json.dumps(value)) > _LONGEST_ON_ONE_LINE
    return isinstance(value, str) and "\n" in value


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str):
        return value.split("\n")
    return block_lines(value) if value and isinstance(value, dict | list) else [json.dumps(value)]


def _line_count(value: Any) -> Any:
    """Returns "(N lines)" for text of several lines, so that unchanged lines are not printed."""
    return f"({len(value.splitlines())} lines)" if isinstance(value, str) and "\n" in value.strip() else value
