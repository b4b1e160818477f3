"""Counts and lists, as messages write them."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Such as "1 pod" or "3 pods"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Iterable[str], most: int | None = 3) -> str:
    """Such as "a, b, c and 2 more". Each name counts once. With `most=None`, all are listed."""
    distinct = list(dict.fromkeys(names))
    shown = distinct[:most]
    return ", ".join(shown) + (f" and {len(distinct) - len(shown)} more" if shown != distinct else "")
