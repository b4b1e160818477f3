"""The hooks of the revision that Helm is about to make, and what their scripts delete."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

from postrender.config.kinds import kind_named
from postrender.errors import Error
from postrender.helm.command_line import CommandLine
from postrender.helm.program import Helm
from postrender.manifest.pods import PodTemplate, embedded_pod_specs
from postrender.manifest.pointer import Object, find, get_map, get_text, parent
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

_END_OF_COMMAND = re.compile(r"&&|\|\||[;\n]")
_WORD = re.compile(r"[\w.-]+")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_EQUALITY = re.compile(r"([\w./-]+)==?([\w.-]*)")
_VERBS = ("get", "delete")


class Hooks:
    def __init__(self, read: Callable[[], Stream | None]) -> None:
        """`read` gives a stream with the hooks in it, or None if they cannot be known. It may be slow."""
        self._read = read

    @cached_property
    def rendered(self) -> list[Resource] | None:
        """Every hook of the new revision, whatever its event. None if they cannot be known."""
        stream = self._read()
        return [hook for hook in stream.mentioning("helm.sh/hook") if hook.hooks] if stream else None


def render_hooks(helm: Helm, line: CommandLine, namespace: str) -> Stream | None:
    """Helm 3 sends a post-renderer no hooks, so its command runs once more, as a dry run."""
    try:
        release = helm.dry_run(line, namespace)
    except Error:
        return None
    if not release:
        return None
    return Stream("".join(f"---\n{text}\n" for _, text in find(release, "/hooks/*/manifest")), "the hooks")


def deletes(hook: Resource, target: Resource, config_maps: list[Resource]) -> bool:
    """Whether a hook's script deletes the object. `config_maps` are those in which the script may stand."""
    return any(_script_deletes(script, target) for script in _scripts(hook, config_maps))


def _scripts(hook: Resource, config_maps: list[Resource]) -> Iterator[str]:
    """For each container: its command line and the files that the pod mounts, with its variables filled in."""
    for spec in embedded_pod_specs(hook):
        pod = PodTemplate(hook, parent(spec))
        mounted = {read.name for read in pod.volume_reads() if read.kind == "ConfigMap"}
        files = [str(text) for each in config_maps if each.name in mounted for _, text in find(each.data, "/data/*")]
        for _, container in pod.containers():
            line = " ".join(str(word) for part in ("/command/*", "/args/*") for _, word in find(container, part))
            yield _expanded("\n".join([line, *files]).replace("\\\n", " "), container)


def _expanded(script: str, container: Object) -> str:
    values = {get_text(each, "/name"): get_text(each, "/value") for _, each in find(container, "/env/*")}
    return _VARIABLE.sub(lambda variable: values.get(variable[1]) or variable[0], script)


def _script_deletes(script: str, target: Resource) -> bool:
    is_named_somewhere = target.name in _WORD.findall(script)
    is_selected_somewhere = False
    for command in _END_OF_COMMAND.split(script):
        words = _WORD.findall(command)
        is_of_kind = any(kind_named(word.partition(".")[0], [target.kind]) for word in words)
        is_selected = is_of_kind and _selects(command, target)
        is_selected_somewhere |= is_selected
        if "delete" in map(str.lower, words):
            if is_of_kind and (target.name in words or is_selected):
                return True
            # As in `for each in $(kubectl get sts -l app=db); do kubectl delete $each; done`.
            if "$" in command and ((is_of_kind and is_named_somewhere) or is_selected_somewhere):
                return True
        elif is_named_somewhere and any(_is_client_call(word, target.kind) for word in words):
            return True
    return False


def _is_client_call(word: str, kind: str) -> bool:
    """Such as Python's delete_namespaced_stateful_set."""
    letters = word.replace("_", "").lower()
    return "delete" in letters and letters.endswith(kind.lower())


def _selects(command: str, target: Resource) -> bool:
    """Whether a `get` or `delete` has --all, or a label selector that may match. In `bash -lc`, -l is none."""
    for stage in command.split("|"):
        words = [word.strip("'\"()") for word in stage.split()]
        start = next((at for at, word in enumerate(words) if word in _VERBS), len(words))
        for flag, following in pairwise([*words[start:], ""]):
            if flag == "--all":
                return True
            if flag in ("-l", "--selector"):
                return _may_match(following, target)
            if flag.startswith(("-l", "--selector=")) and "=" in flag:
                return _may_match(flag.removeprefix("--selector").removeprefix("-l").removeprefix("="), target)
    return False


def _may_match(selector: str, target: Resource) -> bool:
    """Only a plain `key=value` can rule it out."""
    labels = get_map(target.data, "/metadata/labels")
    equalities = (_EQUALITY.fullmatch(term.strip("'\"")) for term in selector.split(","))
    return all(labels.get(each[1]) == each[2] for each in equalities if each)
