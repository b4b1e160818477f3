"""The hooks of the revision that Helm is about to make."""

from collections.abc import Callable
from functools import cached_property

from postrender.errors import Error
from postrender.helm.command_line import CommandLine
from postrender.helm.program import Helm
from postrender.manifest.pointer import find
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream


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
