"""Imports PyYAML for its binding to libyaml, which is the only part of it that postrender uses."""

import re
from functools import cached_property
from typing import Any

from postrender.errors import Error

__all__ = ["CParser", "yaml"]


class _LazyPattern:
    """A regular expression that is compiled when it is first used."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self._arguments = pattern, flags

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return _compile(*self._arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)


# On import, PyYAML compiles the patterns of its parser in Python, which we never run. That is a tenth of a short run.
_compile = re.compile
re.compile = _LazyPattern  # type: ignore[assignment]
try:
    import yaml
finally:
    re.compile = _compile

if not yaml.__with_libyaml__:
    raise Error(
        "this PyYAML was built without libyaml, which postrender needs; "
        "run: python3 -m pip install --force-reinstall --only-binary=:all: PyYAML"
    )
from yaml._yaml import CParser  # noqa: E402
