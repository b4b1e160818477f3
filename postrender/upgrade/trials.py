"""Keeps only the fixes that work, by reviewing the whole upgrade again with each."""

from collections.abc import Callable
from functools import cache

from postrender.problems import Fix, Problem, Severity
from postrender.upgrade.model import Review

# One fix can bring up a problem that another flag solves, as --take-ownership does with a conflict.
_MOST_ADDED_FLAGS = 2


def keep_working_fixes(review: Review, review_with: Callable[[tuple[Fix, ...]], Review]) -> None:
    trials = _Trials(review.problems, review_with)
    review.problems = [trials.with_working_fixes(each) if each.blocks else each for each in review.problems]


class _Trials:
    def __init__(self, problems: list[Problem], review_with: Callable[[tuple[Fix, ...]], Review]) -> None:
        self._review_with = review_with
        self._blocked = {_subject(each) for each in problems if each.blocks}
        self._doubted = {_subject(each) for each in problems if _is_doubt(each)}
        self._problems_with = cache(self._find_problems)
        # Fixes of one sort are tried together, so the number of trials does not grow with the number of objects.
        sorts: dict[object, dict[Fix, None]] = {}
        for fix in (fix for problem in problems if problem.blocks for fix in problem.fixes if _can_be_tried(fix)):
            sorts.setdefault(_sort_of(fix), {})[fix] = None
        self._sorts = {sort: tuple(fixes) for sort, fixes in sorts.items()}

    def with_working_fixes(self, problem: Problem) -> Problem:
        working: list[Fix] = []
        failures: dict[Fix, str] = {}
        for fix in problem.fixes:
            flags_left = 0 if fix.command else _MOST_ADDED_FLAGS  # a command's text is fixed
            tried = self._try(problem, fix, (), flags_left) if _can_be_tried(fix) else fix
            if isinstance(tried, Fix):
                working.append(tried)
            elif not fix.strategy and tried.message != problem.message:
                about = f"{tried.resource.label}: " if tried.resource else ""
                if not fix.command or fix.helm_flags:  # the other commands repeat a fix that has options
                    words = "--recreate" if fix.command else fix.words
                    failures[fix] = f"{words} would not be enough: {about}{tried.message}"
        # A flag of Helm that fails is named only if nothing else is left, so that nobody copies it by mistake.
        shown = [text for fix, text in failures.items() if fix.recreate or not working]
        return problem._replace(fixes=tuple(working), details=(*problem.details, *shown))

    def _find_problems(self, fixes: tuple[Fix, ...]) -> dict[object, list[Problem]]:
        """The problems that remain with these fixes, by their object. A new doubt counts as much as a stop."""
        found: dict[object, list[Problem]] = {}
        for problem in sorted(self._review_with(fixes).problems, key=lambda each: not each.blocks):
            if problem.blocks or (_is_doubt(problem) and _subject(problem) not in self._doubted):
                found.setdefault(_subject(problem), []).append(problem)
        return found

    def _try(self, problem: Problem, fix: Fix, added: tuple[Fix, ...], flags_left: int) -> Fix | Problem:
        """Returns the fix with any flags that it needs besides, or else the problem that remains."""
        by_subject = self._problems_with(self._sorts[_sort_of(fix)] + added)
        subjects = [_subject(problem), *(each for each in by_subject if each not in self._blocked)]
        remaining = next((each for subject in subjects for each in by_subject.get(subject, ())), None)
        if not remaining:
            return fix.joined_with(added)
        given = (fix, *added)
        for flag in remaining.fixes:
            is_new = _sort_of(flag) not in map(_sort_of, given) and _flag_names(flag).isdisjoint(_flag_names(*given))
            is_flag = _can_be_tried(flag) and not (flag.strategy or flag.command) and remaining.blocks
            if flags_left and is_new and is_flag:
                tried = self._try(problem, fix, (*added, flag), flags_left - 1)
                if isinstance(tried, Fix):
                    return tried
        return remaining


def _is_doubt(problem: Problem) -> bool:
    return problem.severity in (Severity.MAY_FAIL, Severity.MAY_DIFFER)


def _subject(problem: Problem) -> object:
    """Identifies the problem's object across reviews, each of which parses its own objects."""
    resource = problem.resource
    return (resource.group, resource.namespace, resource.label) if resource else None


def _can_be_tried(fix: Fix) -> bool:
    return bool(fix.recreate or fix.strategy or fix.helm_flags) and not fix.is_ignore


def _flag_names(*fixes: Fix) -> set[str]:
    return {flag.partition("=")[0] for fix in fixes for flag in fix.helm_flags}


def _sort_of(fix: Fix) -> object:
    return fix.recreate, fix.strategy and fix.strategy.strategy, fix.helm_flags
