"""Splits a command line as Helm does. Ours is read the same way, and argparse would slow every start."""

from collections.abc import Container, Mapping


def split_words(
    words: list[str], takes_value: Container[str], short: Mapping[str, str]
) -> tuple[list[str], list[tuple[str, str | None]]]:
    """The positional words, and each flag by its long name with its value, if it has one."""
    positional: list[str] = []
    flags: list[tuple[str, str | None]] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            positional += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            flags.append((name, value if equals else next(rest, None) if name in takes_value else None))
        elif word.startswith("-") and word != "-":
            for at, letter in enumerate(word[1:], 2):
                name, tail = short.get(letter, f"-{letter}"), word[at:]
                if name in takes_value or tail.startswith("="):
                    flags.append((name, tail.removeprefix("=") if tail else next(rest, None)))
                    break
                flags.append((name, None))
        else:
            positional.append(word)
    return positional, flags
