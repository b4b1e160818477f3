"""Two names of `typing`, for the modules that every run imports: `typing` itself would be a tenth of a small run.

For the same reason those modules use plain classes, and not named tuples or dataclasses.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
else:
    Any = object

__all__ = ["TYPE_CHECKING", "Any"]
