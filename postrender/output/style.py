"""Colour and line width."""

import os
import textwrap
from typing import NamedTuple

BOLD, DIM, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "1", "2", "31", "32", "33", "34", "35", "36"


class Style(NamedTuple):
    colour: bool
    width: int | None  # None off a terminal, where lines stay whole for grep

    @classmethod
    def of_terminal(cls, descriptor: int) -> "Style":
        if not os.isatty(descriptor):
            return cls(False, None)
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        return cls(not plain, max(40, min(120, os.get_terminal_size(descriptor).columns or 80)))

    def paint(self, text: str, code: str | None) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and code else text

    def wrap(self, text: str, indent: int) -> list[str]:
        if not self.width:
            return [text]
        return textwrap.wrap(text, self.width - indent, break_long_words=False, break_on_hyphens=False)
