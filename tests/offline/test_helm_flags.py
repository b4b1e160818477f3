"""How Helm sends the objects of an upgrade."""

import pytest

from postrender.helm.command_line import CommandLine
from postrender.helm.rehearsal import HelmFlags
from postrender.helm.revisions import Baseline, Revision, Status
from postrender.manifest.stream import Stream


@pytest.mark.parametrize(
    ("methods", "mode", "applies_server_side", "converts"),
    [
        (["csa"], "auto", False, False),
        (["csa"], "true", True, True),
        (["ssa"], "auto", True, False),
        (["ssa"], "false", False, False),
        (["csa", "ssa"], "auto", True, True),
        (["ssa", "csa"], "auto", False, False),
        (["ssa", "csa"], "true", True, False),
    ],
)
def test_the_latest_revision_gives_the_method_and_the_deployed_one_the_conversion(
    methods, mode, applies_server_side, converts
):
    """`methods` are those of the deployed revision, and of the failed ones after it."""
    empty = Stream("")
    history = [
        Revision(
            number, Status.FAILED if number > 1 else Status.DEPLOYED, "", empty, empty, True, method == "ssa", 0, 0
        )
        for number, method in enumerate(methods, 1)
    ][::-1]
    failed = tuple(revision.manifest for revision in history[:-1])
    baseline = Baseline("", deployed=empty, latest=history[0], failed=failed, history=lambda: history)
    line = CommandLine(["upgrade", f"--server-side={mode}"])
    flags = HelmFlags.of(line, history[0]).upgrading_from(baseline)
    assert (flags.applies_server_side, flags.converts) == (applies_server_side, converts)
