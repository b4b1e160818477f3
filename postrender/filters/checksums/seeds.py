"""The values from which checksums and suffixes of Secrets are made when there is a release and no HMAC key."""

import os

from postrender.context import Context

_SEED_OF_THIS_INSTALL = os.urandom(16).hex()


def revision_seed(context: Context) -> str | None:
    """A value that is new for each revision. None for a render with no release, which must be repeatable."""
    baseline = context.baseline
    if latest := baseline.latest:
        # Not random, so that a plan, a dry run, a recreate and the upgrade after them agree.
        return f"{latest.number} {latest.started_at}"
    if baseline.deployed:  # --previous
        return None
    if context.helm_line:
        is_install = context.helm_line.changes_cluster
    else:
        is_install = bool(baseline.release) and not context.settings.is_plan
    return _SEED_OF_THIS_INSTALL if is_install else None
