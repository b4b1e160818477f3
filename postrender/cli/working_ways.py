"""Keeps only the ways forward that work, by reviewing the whole upgrade again with each."""

from collections.abc import Callable, Iterable
from functools import cache

from postrender.config.rules import Strategy
from postrender.pipeline import Result
from postrender.upgrade.decisions import Block, Risk
from postrender.upgrade.ways import Way

# One way can bring up a block that another flag lifts, as --take-ownership does with a conflict.
_MOST_ADDED_FLAGS = 2


def with_working_ways(result: Result, review_with: Callable[[tuple[Way, ...]], Result]) -> Result:
    trials = _Trials(result, review_with)
    decisions = [trials.checked(each) if isinstance(each, Block) else each for each in result.decisions]
    return result._replace(decisions=decisions)


class _Trials:
    def __init__(self, result: Result, review_with: Callable[[tuple[Way, ...]], Result]) -> None:
        blocks = _blocks_of(result)
        self._review_with = review_with
        self._at_risk = set(map(_subject, _risks_of(result)))
        self._blocked = set(map(_subject, blocks))
        self._blocks_with = cache(self._review)
        # Ways of one sort are tried together, so the number of trials does not grow with the number of objects.
        sorts: dict[object, dict[Way, None]] = {}
        for way in (way for block in blocks for way in block.ways if _can_be_tried(way)):
            sorts.setdefault(_sort_of(way), {})[way] = None
        self._sorts = {sort: tuple(ways) for sort, ways in sorts.items()}

    def checked(self, block: Block) -> Block:
        ways: list[Way] = []
        failures: dict[Way, str] = {}
        for way in block.ways:
            outcome = self._try(block, way, (), _MOST_ADDED_FLAGS) if _can_be_tried(way) else way
            if isinstance(outcome, Way):
                ways.append(outcome)
            elif not way.strategy and outcome.message != block.message:
                about = f"{outcome.resource.label}: " if outcome.resource else ""
                failures[way] = f"{way.words} would not be enough: {about}{outcome.message}"
        # A flag of Helm that fails is named only if nothing else is left, so that nobody copies it by mistake.
        shown = [text for way, text in failures.items() if way.recreate or not ways]
        return block._replace(ways=tuple(ways), details=(*block.details, *shown))

    def _review(self, ways: tuple[Way, ...]) -> dict[object, list[Block]]:
        """A new warning that an object may not end as the chart says counts as a block."""
        result = self._review_with(ways)
        risks = [
            Block(each.resource, each.message) for each in _risks_of(result) if _subject(each) not in self._at_risk
        ]
        return _by_subject(_blocks_of(result) + risks)

    def _try(self, block: Block, way: Way, added: tuple[Way, ...], flags_left: int) -> Way | Block:
        """The way with any flags that it needs besides, or the block at which it ends."""
        remaining = self._blocks_with(self._sorts[_sort_of(way)] + added)
        subjects = [_subject(block), *(each for each in remaining if each not in self._blocked)]
        obstacles = [each for subject in subjects for each in remaining.get(subject, ())]
        if not obstacles:
            return way.joined_with(added)
        given = set(map(_sort_of, (way, *added)))
        flags = [each for each in obstacles[0].ways if _can_be_tried(each) and not each.strategy and flags_left]
        flags = [each for each in flags if _flag_names((each,)).isdisjoint(_flag_names((way, *added)))]
        outcomes = (
            self._try(block, way, (*added, flag), flags_left - 1) for flag in flags if _sort_of(flag) not in given
        )
        return next((outcome for outcome in outcomes if isinstance(outcome, Way)), obstacles[0])


def _blocks_of(result: Result) -> list[Block]:
    return [decision for decision in result.decisions if isinstance(decision, Block)]


def _risks_of(result: Result) -> list[Risk]:
    return [each for each in result.decisions if isinstance(each, Risk) and each.may_differ_from_chart]


def _by_subject(blocks: Iterable[Block]) -> dict[object, list[Block]]:
    found: dict[object, list[Block]] = {}
    for block in blocks:
        found.setdefault(_subject(block), []).append(block)
    return found


def _subject(decision: Block | Risk) -> object:
    """The same in each review, although each has objects of its own."""
    resource = decision.resource
    return (resource.group, resource.namespace, resource.label) if resource else None


def _can_be_tried(way: Way) -> bool:
    is_ignore = way.strategy and way.strategy.strategy is Strategy.IGNORE
    return not (way.command or way.allow_delete or is_ignore)


def _flag_names(ways: tuple[Way, ...]) -> set[str]:
    return {flag.partition("=")[0] for way in ways for flag in way.helm_flags}


def _sort_of(way: Way) -> object:
    return way.recreate, way.strategy and way.strategy.strategy, way.helm_flags
