"""Where a host path moves to, by the `hostPaths` rules."""

import posixpath
from functools import cached_property, lru_cache

from postrender.config import Config, built_in
from postrender.errors import Error
from postrender.manifest.pointer import Object

_MAX_HOPS = 10


@lru_cache(maxsize=4096)
def tidy(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def canonical(path: str) -> str:
    """One spelling for a place on the node."""
    rest = below(path, "/var/run")
    return tidy(path) if rest is None else "/run" + rest


def below(path: str, folder: str) -> str | None:
    """What follows the folder in the path, such as "/x" or ""; None if the path is elsewhere."""
    path, folder = tidy(path).rstrip("/"), tidy(folder).rstrip("/")
    return path[len(folder) :] if (path + "/").startswith(folder + "/") else None


def host_below(path: str, folder: str) -> str | None:
    return below(canonical(path), canonical(folder))


def respell(old: str, new: str) -> str:
    """The new path, with a trailing slash if the old one had it."""
    return old if tidy(old) == tidy(new) else tidy(new) + "/" * (old.endswith("/") and tidy(new) != "/")


class Move:
    def __init__(self, path: str, rules: list[Object], warnings: tuple[str, ...]) -> None:
        self.path = path  # where it ends up
        self.rules = rules  # those that took it there
        self.warnings = warnings

    @property
    def matters(self) -> bool:
        """Whether it is another place on the node, and not just another name."""
        return any(not rule.get("alias") for rule in self.rules)


class Moves:
    def __init__(self, config: Config) -> None:
        profiles = {name: built_in("profiles")[name] for name in config.profiles}
        _refuse_conflicts(profiles)
        self._own: list[Object] = config.own("hostPaths")
        shipped = [rule for rules in profiles.values() for rule in rules] + built_in("hostpaths")["hostPaths"]
        self.rules: list[Object] = sorted(self._own, key=_precedence) + sorted(shipped, key=_precedence)
        self._known: dict[str, Move] = {}

    @cached_property
    def words(self) -> set[str]:
        """A text that holds none of these holds no path that a rule matches."""
        return {canonical(rule["from"]) for rule in self.rules}

    def of(self, path: str) -> Move:
        if path not in self._known:
            self._known[path] = self._trace(path)
        return self._known[path]

    def left_behind(self, folder: str) -> list[str]:
        """The paths below a folder that a rule keeps in place."""
        kept = (rule["from"] for rule in self.rules if tidy(rule.get("to", "")) == tidy(rule["from"]))
        return [path for path in kept if host_below(path, folder)]

    def _trace(self, path: str) -> Move:
        """Rules compose: each result is matched again, so that a second pass has nothing left to do."""
        start, warnings = path, []
        applied: list[Object] = []
        while path.startswith("/") and (rule := next((r for r in self.rules if _matches(r, path)), None)):
            if "to" not in rule:
                warnings.append(f"{tidy(rule['from'])}: {rule.get('warning', 'it is deprecated')}{_hint(rule)}")
                break
            is_inside = host_below(rule["to"], rule["from"]) is not None
            if tidy(rule["to"]) == tidy(rule["from"]) or (is_inside and below(path, rule["to"]) is not None):
                break
            if len(applied) == _MAX_HOPS:
                raise Error(f"the hostPaths rules move {start} round in a circle")
            path = respell(path, rule["to"] + (host_below(path, rule["from"]) or ""))
            applied.append(rule)
            if "warning" in rule:
                warnings.append(rule["warning"])
            elif rule in self._own and not rule.get("alias"):
                warnings.append(f"the files must be at {rule['to']} on the node: postrender moves no files")
        return Move(path, applied, tuple(warnings))


def is_exact(rule: Object) -> bool:
    return bool(rule.get("match", "exact") == "exact")


def _matches(rule: Object, path: str) -> bool:
    rest = host_below(path, rule["from"])
    return rest == "" or (rest is not None and not is_exact(rule))


def _precedence(rule: Object) -> tuple[bool, int]:
    return not is_exact(rule), -len(canonical(rule["from"]))


def _hint(deprecated: Object) -> str:
    names = [
        name
        for name, rules in built_in("profiles").items()
        if any("to" in rule and canonical(rule["from"]) == canonical(deprecated["from"]) for rule in rules)
    ]
    return f"; --profile {' or '.join(names)} would move it" if names else ""


def _refuse_conflicts(profiles: dict[str, list[Object]]) -> None:
    claims: dict[tuple[str, bool], tuple[str, str | None]] = {}
    for name, rules in profiles.items():
        for rule in rules:
            other, target = claims.setdefault((canonical(rule["from"]), is_exact(rule)), (name, rule.get("to")))
            if target != rule.get("to"):
                raise Error(f"the profiles {other} and {name} disagree on {rule['from']}; choose one")
