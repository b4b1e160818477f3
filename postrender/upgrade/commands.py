"""Reads which objects a container's command names, as in `kubectl wait job/migrate`.

A name is sure only in a call of a Kubernetes client that is understood in full. Elsewhere the same words may be a
program's own arguments, so there a name is at most likely.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse, groupby
from typing import NamedTuple

from postrender.config.kinds import kind_named
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import Object, find, get_text
from postrender.manifest.resource import Index, Resource

NAME = re.compile(r"\w+(?:[.-]+\w+)*")
_SEPARATOR = "\0"  # between two arguments in Command.text

_COMMAND_HOLDERS = ("", "/lifecycle/*/exec", "/startupProbe/exec", "/readinessProbe/exec", "/livenessProbe/exec")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_FILE_PATH = re.compile(r"(?<![\w/:})])(?!/apis?/)(?:/[\w.-]+)+")
_PART_OF_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # JOB_NAME, jobName and --job-name have two each
# A client, a variable or an assignment, as in `for each in migrate seed; do kubectl wait job/$each; done`.
_TAKES_NAME_FROM_ELSEWHERE = re.compile(r"kube|\boc\b|namespaced|\$|^\w+=", re.IGNORECASE)

_KUBECTL = re.compile(r"\$?[({]?(?:kubectl|oc)[)}]?", re.IGNORECASE)
_WAITER = re.compile(r"(?:k8s-)?wait[-_]for(?:\.sh)?")  # k8s-wait-for and its like, which take `job NAME`
_WAITER_IMAGE = re.compile(r"(?<![a-z])wait(?:er|for)?(?![a-z])")
_WAITER_OPTIONS = {"-l", "--selector", "-n", "--namespace"}
_VERBS_WITH_SUBCOMMAND = {"rollout", "set"}
_VERBS_THAT_CREATE = {"create", "run"}
_OTHER_CLUSTER_OPTIONS = {"--context", "--cluster", "--kubeconfig", "--server", "-s"}
_OPTIONS_WITH_VALUE = _OTHER_CLUSTER_OPTIONS | {
    "-c", "--container", "-f", "--filename", "--field-selector", "--for", "-l", "--selector", "-n", "--namespace", "-o",
    "--output", "-p", "--patch", "--pod-running-timeout", "--replicas", "--request-timeout", "--since", "--tail",
    "--template", "--timeout", "--token", "--type", "-v", "--as", "--as-group", "--cache-dir", "--chunk-size",
    "--certificate-authority", "--client-certificate", "--client-key", "--grace-period", "--sort-by", "--subresource",
    "--user",
}  # fmt: skip
_JOB_NAME_LABEL = re.compile(rf"(?<![\w-])job-name==?({NAME.pattern})")

_SHELL_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
_SHELL_TOKEN = re.compile(r"\\.|\$\(\w+\)|\$\(|\|\||[<>]&|[\w./=:,-]+|.", re.DOTALL)
_SHELL_GAPS = {" ", "\t", "\\\n"}
_SHELL_CALL_ENDS = {"\n", ";", "&", "|", "||", ")"}
_REDIRECTION = re.compile(r"\d*[<>]+")
_CAPTURES_OUTPUT = re.compile(r"\||1?>(?!&|/dev/).*")


class SureName(NamedTuple):
    start: int  # in Command.text
    name: str
    type: str  # as kubectl takes it: job, jobs or jobs.batch
    namespace: str

    def kind_among(self, kinds: list[str]) -> str | None:
        return kind_named(self.type.partition(".")[0], kinds)

    def has_type_of(self, resource: Resource) -> bool:
        group = self.type.partition(".")[2]
        is_in_group = not group or resource.group in (group, group.partition(".")[2])  # batch, or v1.batch
        return is_in_group and self.kind_among([resource.kind]) is not None


class _Word(NamedTuple):
    start: int  # in Command.text
    text: str

    def after(self, length: int) -> "_Word":
        return _Word(self.start + length, self.text[length:])

    def unquoted(self) -> "_Word":
        is_quoted = len(self.text) > 1 and self.text[0] == self.text[-1] and self.text[0] in "'\""
        return _Word(self.start + 1, self.text[1:-1]) if is_quoted else self


_Call = list[_Word]  # a program and its arguments
_PIPE = _Word(0, "|")  # ends a call whose output goes to another


class _UnclearCall(NamedTuple):
    words: set[str]  # with known variables filled in, and only the last part of a file's path
    is_open: bool  # whether it may get a name from another call


class Command:
    """The command and arguments of a container, or of one of its probes or lifecycle hooks."""

    def __init__(self, resource: Resource, pointer: str, holder: Object, container: Object, namespace: str) -> None:
        self.resource = resource
        self.pointer = pointer
        self._container = container
        self._release_namespace = namespace
        self._own_namespace = resource.namespace or namespace
        # With no `command`, the image's entry point gets the arguments.
        self._image = get_text(container, "/image").partition("@")[0].rpartition("/")[2].partition(":")[0]
        self._runs_entry_point = not holder.get("command")
        self.arguments = {
            at: argument
            for part in ("/command/*", "/args/*")
            for at, argument in find(holder, part, pointer)
            if isinstance(argument, str) and _SEPARATOR not in argument
        }
        self.text = _SEPARATOR.join(self.arguments.values())

    def replace_names(self, names: dict[int, str]) -> None:
        """Replaces the name at each of these positions of `text`. The object is edited, and `text` is not."""
        text = NAME.sub(lambda name: names.get(name.start(), name[0]), self.text)
        for (pointer, old), new in zip(self.arguments.items(), text.split(_SEPARATOR), strict=False):
            if new != old:
                self.resource.put(pointer, new)

    @property
    def sure_names(self) -> list[SureName]:
        return self._reading[0]

    @property
    def words(self) -> set[str]:
        """All that may be names, including the values of variables."""
        return {sure.name for sure in self.sure_names}.union(*(call.words for call in self._unclear_calls))

    def pointer_of(self, name: str) -> str:
        """The first argument that has the name, or the whole command if the name comes from a variable."""
        return next((at for at, argument in self.arguments.items() if name in NAME.findall(argument)), self.pointer)

    def surely_names(self, target: Resource) -> bool:
        """Whether a call of a client has the chart's name for the target."""
        index = Index([target], self._release_namespace)
        names = (sure for sure in self.sure_names if sure.name == target.chart_name and sure.has_type_of(target))
        return any(index.find(target.kind, sure.name, sure.namespace) for sure in names)

    def probably_names(self, target: Resource) -> bool:
        """Whether any other call has the chart's name for the target, together with its kind."""
        name = target.chart_name
        calls = self._unclear_calls
        if not any(name in call.words for call in calls):
            return False
        is_nearby = Index([target], self._release_namespace).find(target.kind, name, self._own_namespace)
        namespace = target.namespace or self._release_namespace
        if not is_nearby and not any(namespace in call.words or call.is_open for call in calls):
            return False
        return any(_has_kind(call.words - {name}, target.kind) for call in calls if name in call.words or call.is_open)

    @cached_property
    def _reading(self) -> tuple[list[SureName], list[_Call]]:
        """The sure names, and the calls that may name other objects."""
        names: list[SureName] = []
        unclear: list[_Call] = []
        for whole_call in filterfalse(_is_message, self._calls()):
            # What follows `--`, as in `kubectl exec`, is another program.
            for _, words in groupby(whole_call, lambda word: word.text == "--"):
                call = list(words)
                found = self._names_in(call)
                if found is None:
                    unclear.append(call)
                names += found or ()
        return names, unclear

    @cached_property
    def _unclear_calls(self) -> list[_UnclearCall]:
        calls = []
        for call in self._reading[1]:
            text = " ".join(word.text for word in call)
            text = _VARIABLE.sub(lambda variable: self._variables.get(variable[1]) or variable[0], text)
            text = _FILE_PATH.sub(lambda path: path[0].rpartition("/")[2], text)
            # Kubernetes cannot run an existing Job, so `run job NAME` is a job of the program's own.
            text = re.sub(r"(?<!\S)run jobs? ", "run ", text)
            calls.append(_UnclearCall(set(NAME.findall(text)), bool(_TAKES_NAME_FROM_ELSEWHERE.search(text))))
        return calls

    def _calls(self) -> Iterator[_Call]:
        """An argument with white space is read as a script. The other arguments are one call."""
        call = []
        if self._runs_entry_point and "kubectl" in self._image:
            call.append(_Word(0, "kubectl"))
        elif self._runs_entry_point and _WAITER_IMAGE.search(self._image):
            call.append(_Word(0, "wait-for"))
        start = 0
        for argument in self.arguments.values():
            word = _Word(start, argument)
            if len(argument.split(maxsplit=1)) > 1 and not re.match(r"--?[\w-]+=", argument):
                yield from _calls_in_script(word)
            else:
                call.append(word)
            start += len(argument) + len(_SEPARATOR)
        yield call

    def _names_in(self, call: _Call) -> list[SureName] | None:
        """All that the call names. None unless it is a call of a client that leaves no doubt."""
        arguments = _client_arguments(call)
        if not arguments:
            return None
        words, options = _split_options(arguments)
        verb, *words = words or [_Word(0, "")]
        if verb.text in _VERBS_WITH_SUBCOMMAND:
            words = words[1:]
        namespace = self._namespace_in(options)
        selectors = [value for option, value in options if option in ("-l", "--selector")]
        has_variable = any("$" in word.text or "`" in word.text for word in words + selectors)
        if namespace is None or has_variable or verb.text in _VERBS_THAT_CREATE:
            return None
        if verb.text == "wait-for" and (len(words) > 2 or any(each not in _WAITER_OPTIONS for each, _ in options)):
            return None

        names = []
        if words and "/" in words[0].text:
            for word in words:
                kind = word.text.partition("/")[0]
                names.append((kind, word.after(len(kind) + 1).unquoted()))
        elif words and "," not in words[0].text:
            names = [(words[0].text, word) for word in words[1:]]
        for selector in selectors:
            labels = list(_JOB_NAME_LABEL.finditer(selector.text))
            if len(labels) < selector.text.count("job-name"):
                return None
            names += [("job", _Word(selector.start + label.start(1), label[1])) for label in labels]
        # With no name, kubectl lists objects, among which the next program may look for one.
        is_listing = not names and (not selectors or _PIPE in call)
        if is_listing or not all(NAME.fullmatch(word.text) for _, word in names):
            return None
        return [SureName(word.start, word.text, kind, namespace) for kind, word in names]

    def _namespace_in(self, options: list[tuple[str, _Word]]) -> str | None:
        """The namespace that a call with these options works in. None if the manifest does not show it."""
        if any(option in _OTHER_CLUSTER_OPTIONS for option, _ in options):
            return None
        named = [value.text for option, value in options if option in ("-n", "--namespace")]
        if not named:
            return None if self._changes_context else self._own_namespace
        if variable := _VARIABLE.fullmatch(named[-1]):
            return None if variable[1] in self._assigned_variables else self._variables.get(variable[1])
        return named[-1] if NAME.fullmatch(named[-1]) else None

    @cached_property
    def _changes_context(self) -> bool:
        return any(word in self.text for word in ("set-context", "use-context", "oc project"))

    @cached_property
    def _assigned_variables(self) -> set[str]:
        return set(re.findall(r"\b(\w+)=", self.text))

    @cached_property
    def _variables(self) -> dict[str, str | None]:
        """The container's environment. A value is None if the manifest does not show it."""
        variables: dict[str, str | None] = {}
        for _, entry in find(self._container, "/env/*"):
            is_namespace = get_text(entry, "/valueFrom/fieldRef/fieldPath") == "metadata.namespace"
            value = self._own_namespace if is_namespace else get_text(entry, "/value") or None
            variables[get_text(entry, "/name")] = value
        return variables


def commands_of(resource: Resource, namespace: str) -> dict[str, Command]:
    """The commands in all pod specs of the object, each by a key that stays the same from one revision to the next."""
    commands = {}
    for spec in embedded_pod_specs(resource, "/spec"):
        containers = find(resource.data, f"{spec}/initContainers/*") + find(resource.data, f"{spec}/containers/*")
        for pointer, container in containers:
            for pattern in _COMMAND_HOLDERS:
                for place, holder in find(container, pattern):
                    if isinstance(holder, dict) and (holder.get("command") or holder.get("args")):
                        key = f"{spec}/{get_text(container, '/name')}{place}"
                        commands[key] = Command(resource, pointer + place, holder, container, namespace)
    return commands


def _has_kind(words: set[str], kind: str) -> bool:
    """Whether a word has the kind in it, as --job-name and configMapName do, but cronjob does not."""
    for word in words:
        parts = _PART_OF_WORD.findall(word)
        runs = ("".join(parts[start : start + length]) for start in range(len(parts)) for length in (1, 2, 3))
        if any(kind_named(run, [kind]) for run in runs):
            return True
    return False


def _is_message(call: _Call) -> bool:
    """Whether the call only prints text for people."""
    program = next((word.text for word in call if word.text not in _SHELL_KEYWORDS), "")
    return program in ("echo", "printf") and not any(_CAPTURES_OUTPUT.fullmatch(word.text) for word in call)


def _client_arguments(call: _Call) -> list[_Word]:
    """The words that a Kubernetes client gets, with a verb. Empty for other programs."""
    has_condition = any(word.text.partition("=")[0] == "--for" for word in call)
    for index, word in enumerate(call):
        program = word.unquoted().text.rpartition("/")[2]
        if _KUBECTL.fullmatch(program):
            return call[index + 1 :]
        if program == "wait" and has_condition:  # kubectl under another name
            return call[index:]
        if _WAITER.fullmatch(program) and not has_condition:
            return [_Word(0, "wait-for"), *call[index + 1 :]]
    return []


def _split_options(arguments: list[_Word]) -> tuple[list[_Word], list[tuple[str, _Word]]]:
    """kubectl's positional arguments, and each option that has a value."""
    positional, options = [], []
    words = (word.unquoted() for word in arguments if word is not _PIPE)
    for word in words:
        if _REDIRECTION.match(word.text):
            if _REDIRECTION.fullmatch(word.text):
                next(words, None)
        elif not word.text.startswith("-"):
            positional.append(word)
        elif word.text in _OPTIONS_WITH_VALUE and not (word.text in ("-f", "-p") and _is_logs(positional)):
            options.append((word.text, next(words, _Word(0, ""))))
        else:
            option = word.text.partition("=")[0] if word.text.startswith("--") else word.text[:2]
            value = word.after(len(option))
            options.append((option, value.after(value.text.startswith("=")).unquoted()))
    return positional, options


def _is_logs(positional: list[_Word]) -> bool:
    """For `kubectl logs`, -f and -p take no value."""
    return bool(positional) and positional[0].text == "logs"


class _OpenCall:
    """A call of a script that has been read only in part."""

    def __init__(self, closer: str = "") -> None:
        self.closer = closer  # what ends the `$(` or backquote that the call stands in
        self.words: _Call = []
        self.word_start: int | None = None
        self.quote = ""

    def end_word(self, script: _Word, end: int) -> None:
        if self.word_start is not None:
            self.words.append(_Word(script.start + self.word_start, script.text[self.word_start : end]))
            self.word_start = None


def _calls_in_script(script: _Word) -> Iterator[_Call]:
    """Splits a shell script into calls, without its comments. shlex gives no positions, and does not know `$(`."""
    text = script.text + "\n"
    stack = [_OpenCall()]
    position = 0
    while match := _SHELL_TOKEN.match(text, position):
        token, start, position = match[0], match.start(), match.end()
        call = stack[-1]
        if call.quote == "'":
            position = text.find("'", start) + 1 or len(text)
            call.quote = "" if position < len(text) else "'"
            continue
        is_closer = token == call.closer and not call.quote
        starts_word = call.word_start is None and not call.quote
        is_gap = not call.quote and token in _SHELL_GAPS
        ends_call = is_closer or (not call.quote and token in _SHELL_CALL_ENDS) or (starts_word and token == "(")
        if token == "#" and starts_word:
            position = text.index("\n", start)
        elif is_gap:
            call.end_word(script, start)
        elif ends_call:
            call.end_word(script, start)
            yield from _with_inner_script([*call.words, _PIPE] if token == "|" or call.closer else call.words)
            call.words = []
            if is_closer:
                stack.pop()
        else:
            if call.word_start is None:
                call.word_start = start
            if token in ("$(", "`"):
                call.end_word(script, position)
                stack.append(_OpenCall(")" if token == "$(" else "`"))
            elif token in ("'", '"') and call.quote in ("", token):
                call.quote = "" if call.quote else token
    for call in stack:  # a quote or a bracket was never closed, so the rest may be in another language
        call.end_word(script, position)
        yield [*call.words, _PIPE]


def _with_inner_script(call: _Call) -> Iterator[_Call]:
    """The call, and those of the script in `sh -c '...'`."""
    for index, word in enumerate(call[2:], 2):
        is_script = call[index - 2].text.endswith("sh") and re.fullmatch("-[a-z]*c", call[index - 1].text)
        if is_script and word.text.startswith(("'", '"')):
            yield from _calls_in_script(word.unquoted())
            yield call[:index] + call[index + 1 :]
            return
    yield call
