"""The error that users see."""

from collections.abc import Iterable


class Error(Exception):
    """Bad usage, config or input, or an unreadable release: exit code 2. The message never holds a Secret's value."""


class MissingProgram(Error):
    """helm or kubectl cannot be started."""


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    """The message for a word that is not among the known ones."""
    from difflib import get_close_matches

    choices = sorted(known)
    close = get_close_matches(word, choices, n=1) or get_close_matches(word.lower(), choices, n=1)
    advice = f'did you mean "{close[0]}"?' if close else f"expected one of: {', '.join(choices)}"
    return f'unknown {what} "{word}"; {advice}'
