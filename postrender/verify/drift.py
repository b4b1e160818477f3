"""What verify can find besides an unfinished rollout."""

from typing import NamedTuple

from postrender.manifest.resource import ObjectRef

RECONCILE = "`make reconcile` puts back what the chart sets."


class Drift(NamedTuple):
    """The cluster differs from the release in a way that waiting does not mend, so verify fails at once."""

    ref: ObjectRef
    message: str
    advice: str = ""  # a sentence that says how to mend it; drifts that share one print it once


class Unchecked(NamedTuple):
    """Something that verify cannot vouch for. It is named, and does not make verify fail."""

    ref: ObjectRef
    message: str
