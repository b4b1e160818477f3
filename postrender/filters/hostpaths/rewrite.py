"""Rewrites host paths: in volumes, and in the command lines, variables and ConfigMaps that name them."""

from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.filters.hostpaths.rules import Moves, RuleSet, may_have_paths
from postrender.findings import Finding
from postrender.manifest.stream import Stream
from postrender.problems import Problem


def rewrite_host_paths(stream: Stream, context: Context) -> list[Problem | Finding]:
    """Most streams have no host path, and then the rest of this package is not even imported."""
    if Skippable.HOST_PATHS in context.options.skip:
        return []
    config = context.config
    named = Moves(RuleSet.given(config), config.default_host_paths)
    has_other_rules = config.picks_profiles or context.revisions.exist  # from the nodes, or remembered
    if not (has_other_rules or may_have_paths(stream, config, [named])):
        return []

    from postrender.filters.hostpaths.workloads import rewrite_workloads

    return rewrite_workloads(stream, context, named)
