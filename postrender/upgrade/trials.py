"""Keeps only the ways forward that work, by reviewing the whole upgrade again with each."""

from collections.abc import Callable, Iterable
from functools import cache

from postrender.config.rules import Strategy
from postrender.problems import Fix, Problem, Severity
from postrender.upgrade.model import Review

# One way can bring up a block that another flag lifts, as --take-ownership does with a conflict.
_MOST_ADDED_FLAGS = 2


def with_working_ways(result: Review, review_with: Callable[[tuple[Fix, ...]], Review]) -> Review:
    trials = _Trials(result, review_with)
    decisions = [
        trials.checked(each) if isinstance(each, Problem) and each.blocks else each for each in result.decisions
    ]
    return result._replace(decisions=decisions)


class _Trials:
    def __init__(self, result: Review, review_with: Callable[[tuple[Fix, ...]], Review]) -> None:
        blocks = _blocks_of(result)
        self._review_with = review_with
        self._at_risk = set(map(_subject, _risks_of(result)))
        self._blocked = set(map(_subject, blocks))
        self._blocks_with = cache(self._review)
        # Ways of one sort are tried together, so the number of trials does not grow with the number of objects.
        sorts: dict[object, dict[Fix, None]] = {}
        for way in (way for block in blocks for way in block.fixes if _can_be_tried(way)):
            sorts.setdefault(_sort_of(way), {})[way] = None
        self._sorts = {sort: tuple(ways) for sort, ways in sorts.items()}

    def checked(self, block: Problem) -> Problem:
        ways: list[Fix] = []
        failures: dict[Fix, str] = {}
        for way in block.fixes:
            outcome = self._try(block, way, (), _MOST_ADDED_FLAGS) if _can_be_tried(way) else way
            if isinstance(outcome, Fix):
                ways.append(outcome)
            elif not way.strategy and outcome.message != block.message:
                about = f"{outcome.resource.label}: " if outcome.resource else ""
                failures[way] = f"{way.words} would not be enough: {about}{outcome.message}"
        # A flag of Helm that fails is named only if nothing else is left, so that nobody copies it by mistake.
        shown = [text for way, text in failures.items() if way.recreate or not ways]
        return block._replace(fixes=tuple(ways), details=(*block.details, *shown))

    def _review(self, ways: tuple[Fix, ...]) -> dict[object, list[Problem]]:
        """A new warning that an object may not end as the chart says counts as a block."""
        result = self._review_with(ways)
        risks = [
            Problem(each.resource, each.message) for each in _risks_of(result) if _subject(each) not in self._at_risk
        ]
        return _by_subject(_blocks_of(result) + risks)

    def _try(self, block: Problem, way: Fix, added: tuple[Fix, ...], flags_left: int) -> Fix | Problem:
        """The way with any flags that it needs besides, or the block at which it ends."""
        remaining = self._blocks_with(self._sorts[_sort_of(way)] + added)
        subjects = [_subject(block), *(each for each in remaining if each not in self._blocked)]
        obstacles = [each for subject in subjects for each in remaining.get(subject, ())]
        if not obstacles:
            return way.joined_with(added)
        given = set(map(_sort_of, (way, *added)))
        flags = [each for each in obstacles[0].fixes if _can_be_tried(each) and not each.strategy and flags_left]
        flags = [each for each in flags if _flag_names((each,)).isdisjoint(_flag_names((way, *added)))]
        outcomes = (
            self._try(block, way, (*added, flag), flags_left - 1) for flag in flags if _sort_of(flag) not in given
        )
        return next((outcome for outcome in outcomes if isinstance(outcome, Fix)), obstacles[0])


def _blocks_of(result: Review) -> list[Problem]:
    return [each for each in result.problems if each.blocks]


def _risks_of(result: Review) -> list[Problem]:
    return [each for each in result.problems if each.severity in (Severity.MAY_FAIL, Severity.MAY_DIFFER)]


def _by_subject(blocks: Iterable[Problem]) -> dict[object, list[Problem]]:
    found: dict[object, list[Problem]] = {}
    for block in blocks:
        found.setdefault(_subject(block), []).append(block)
    return found


def _subject(decision: Problem) -> object:
    """The same in each review, although each has objects of its own."""
    resource = decision.resource
    return (resource.group, resource.namespace, resource.label) if resource else None


def _can_be_tried(way: Fix) -> bool:
    is_ignore = way.strategy and way.strategy.strategy is Strategy.IGNORE
    return not (way.command or way.allow_delete or is_ignore)


def _flag_names(ways: tuple[Fix, ...]) -> set[str]:
    return {flag.partition("=")[0] for way in ways for flag in way.helm_flags}


def _sort_of(way: Fix) -> object:
    return way.recreate, way.strategy and way.strategy.strategy, way.helm_flags
