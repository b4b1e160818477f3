"""Finds the paths in a container's command, environment or config text, and who opens each."""

import re
from bisect import bisect
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from postrender.manifest.pointer import Object, dotted, find, get_text, parent

# A whole absolute path: not the tail of a URL, of a relative path or of a variable, nor the head of a glob.
_PATH = re.compile(
    r"/(?:(?<![\w./~})*-]/)|(?<=unix:///)|(?<=file:///)|(?<=:-/))"
    r"[\w.@+-]+(?:/+[\w.@+-]+)*"
    r"(?:/|(?![\w.@+*?$\[{-]))"
)
# What stands before a path that the node opens, not the container.
_NODE_FLAG = r"""-(?:kubelet-registration-path|kubelet-root-dir|multus-kubeconfig-file-host)[=\s]+["']?"""
_AFTER_NODE_FLAG = re.compile(_NODE_FLAG + r"\Z")
_NODE_FLAG_VALUE = re.compile(_NODE_FLAG + r"(\S+)")
_AFTER_CNI_KUBECONFIG = re.compile(r'"kubeconfig"\s*:\s*"\Z')
# Calico's installer writes this folder into the CNI config. Other programs may use the name otherwise.
_NODE_VARIABLES = {"CNI_NET_DIR"}
# A command that runs among the node's files. It ends where the shell ends it, or at a redirection or substitution.
_WITHIN_COMMAND = r"(?:\\\n|(?!\$\(\w+\s)[^;&|<>`\n])"
_ENTERS_MOUNTS = r"\s(?:--mount|--all|-(?=[a-zA-Z]*[ma])[a-zA-Z]+)\b"
_NODE_COMMAND = re.compile(
    rf"\b(?:chroot\s+\S+|nsenter{_WITHIN_COMMAND}{{0,200}}?{_ENTERS_MOUNTS})({_WITHIN_COMMAND}*)"
)
_VARIABLE = re.compile(r"\$[({]?(\w+)")
_LONG_FLAG = re.compile(r"(--[a-z][\w.-]{0,200})(?:=|\Z)")
_PATH_MAX = 4096  # Linux opens no longer path
_COMMAND_FIELDS = ("/command/*", "/args/*")
_OTHER_FIELDS = ("/env/*/value", "/*/exec/command/*", "/lifecycle/*/exec/command/*")


class Opener(IntEnum):
    """Who opens a path. Where two signs differ, the higher one counts."""

    UNKNOWN = 0
    LIKELY_NODE = 1
    NODE = 2


class Text(NamedTuple):
    pointer: str
    value: str
    place: str  # how a finding names it
    lead: str = ""  # the argument before, which may be this one's flag
    opener: Opener = Opener.UNKNOWN
    key: str | None = None  # of a ConfigMap or Secret


def paths_in_string(value: str) -> Iterator[re.Match[str]]:
    return (match for match in _PATH.finditer(value) if len(match[0]) <= _PATH_MAX)


def paths_in(text: Text) -> Iterator[tuple[re.Match[str], Opener]]:
    """Yields each absolute path in the text, and who opens it."""
    # Starts and ends take turns in this list, so an odd position is within a command.
    node_commands = [] if text.key else [at for match in _NODE_COMMAND.finditer(text.value) for at in match.span(1)]
    is_cni_config = "cniVersion" in text.value
    for match in paths_in_string(text.value):
        before = f"{text.lead} {text.value[max(0, match.start() - 80) : match.start()]}"
        if _AFTER_NODE_FLAG.search(before) or (is_cni_config and _AFTER_CNI_KUBECONFIG.search(before)):
            yield match, Opener.NODE
        elif bisect(node_commands, match.start()) % 2:
            yield match, max(text.opener, Opener.LIKELY_NODE)
        else:
            yield match, text.opener


def texts_of(container: Object, base: str = "") -> Iterator[Text]:
    """Yields the container's command, arguments, variables, probes and lifecycle hooks, one string at a time."""
    variables = variable_openers(container)
    lead = ""
    owner = f"container {get_text(container, '/name')}"
    on_node = _arguments_run_on_node(container)
    for pattern in (*_COMMAND_FIELDS, *_OTHER_FIELDS):
        for pointer, value in find(container, pattern):
            if not isinstance(value, str):
                continue
            if pointer.endswith("/value"):
                name = get_text(container, parent(pointer) + "/name")
                yield Text(base + pointer, value, f"{owner}, variable {name}", "", variables.get(name, Opener.UNKNOWN))
            else:
                flag = _LONG_FLAG.match(value) or _LONG_FLAG.fullmatch(lead)
                place = f"{owner}, {dotted(pointer)}" + (f" ({flag[1]})" if flag else "")
                yield Text(
                    base + pointer, value, place, lead, Opener.LIKELY_NODE if pointer in on_node else Opener.UNKNOWN
                )
            lead = value[-80:]


def variable_openers(container: Object) -> dict[str, Opener]:
    """Returns the variables that make up a path which the node opens."""
    line = " ".join(word for _, word in _command_line(container))
    sure = {name for value in _NODE_FLAG_VALUE.findall(line) for name in _VARIABLE.findall(value)}
    for _, variable in reversed(find(container, "/env/*")):  # a variable can use only earlier ones
        if get_text(variable, "/name") in sure:
            sure.update(_VARIABLE.findall(get_text(variable, "/value")))
    only_in_node_commands = set(_VARIABLE.findall(line)) - set(_VARIABLE.findall(_NODE_COMMAND.sub("", line)))
    return dict.fromkeys(only_in_node_commands | _NODE_VARIABLES, Opener.LIKELY_NODE) | dict.fromkeys(sure, Opener.NODE)


def _command_line(container: Object) -> list[tuple[str, str]]:
    return [(pointer, str(word)) for field in _COMMAND_FIELDS for pointer, word in find(container, field)]


def _arguments_run_on_node(container: Object) -> set[str]:
    """Returns the pointers of the later words, if the container's own command is chroot or nsenter, with no shell."""
    words = _command_line(container)
    line = " ".join(word for _, word in words).lstrip()
    is_direct = words and words[0][1].rpartition("/")[2] in ("chroot", "nsenter") and _NODE_COMMAND.search(line)
    return {pointer for pointer, _ in words[2:]} if is_direct else set()
