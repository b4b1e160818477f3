"""The hooks that run before Helm sends the objects, and may change what the server answers."""

from collections.abc import Callable
from functools import cached_property

from postrender.errors import Error
from postrender.helm.command_line import CommandLine
from postrender.helm.hook_scripts import deletes
from postrender.helm.program import Helm
from postrender.manifest.pointer import find
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

_RUN_PROGRAMS = ("Job", "Pod")


class PreUpgradeHooks:
    def __init__(self, read: Callable[[], Stream | None]) -> None:
        """`read` gives a stream with the hooks in it, or None if they cannot be known. It may be slow."""
        self._read = read

    @cached_property
    def rendered(self) -> list[Resource] | None:
        """Every hook of the new revision, whatever its event. None if they cannot be known."""
        stream = self._read()
        return [hook for hook in stream.mentioning("helm.sh/hook") if hook.hooks] if stream else None

    @cached_property
    def objects(self) -> list[Resource] | None:
        return self.rendered and [hook for hook in self.rendered if "pre-upgrade" in hook.hooks]

    def that_may_change(self, resource: Resource) -> str | None:
        """A hook that may change anything about the object, in words."""
        if self.objects is None:
            return "a hook, which Helm 3 does not show,"
        hooks = (hook for hook in self.objects if hook.kind in _RUN_PROGRAMS or hook.label == resource.label)
        return next((f"the hook {hook.label}" for hook in hooks), None)

    def that_deletes(self, resource: Resource) -> str | None:
        """A hook whose script seems to delete the object, in words."""
        hooks = self.objects or []
        config_maps = [hook for hook in hooks if hook.is_core("ConfigMap")]
        programs = (hook for hook in hooks if hook.kind in _RUN_PROGRAMS)
        return next((f"the hook {hook.label}" for hook in programs if deletes(hook, resource, config_maps)), None)


def render_hooks(helm: Helm, line: CommandLine, namespace: str) -> Stream | None:
    """Helm 3 sends a post-renderer no hooks, so its command runs once more, as a dry run."""
    try:
        release = helm.dry_run(line, namespace)
    except Error:
        return None
    if not release:
        return None
    return Stream("".join(f"---\n{text}\n" for _, text in find(release, "/hooks/*/manifest")), "the hooks")
