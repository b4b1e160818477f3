"""Rewrites host paths: in volumes, and in the command lines, variables and ConfigMaps that name them."""

from postrender.context import Context
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.outcomes import Outcome
from postrender.filters.hostpaths.quick_test import may_have_paths
from postrender.filters.hostpaths.rule_sets import RuleSet
from postrender.manifest.stream import Stream


def rewrite_host_paths(stream: Stream, context: Context) -> list[Outcome]:
    config = context.config
    named = Moves(RuleSet.given(config), config.default_host_paths)
    has_other_rules = config.picks_profiles or context.revisions.exist  # from the nodes, or remembered
    if not (has_other_rules or may_have_paths(stream, config, [named])):
        return []

    from postrender.filters.hostpaths.workloads import rewrite_workloads

    return rewrite_workloads(stream, context, named)
