"""Output from Helm that lacks the answer ends in a clear error, never in a guess."""

import pytest
from support.commands import postrender, write_program
from support.objects import configmap

FAILED_REVISION = r"printf '\0002 failed shop 3\000\000kind: A\000'"


@pytest.mark.parametrize(
    "script",
    [
        "echo hunter2",
        "true",
        r"printf '\0001 deployed shop 3\000\000kind: hunter2'",
        '[ "$1" != get ] && echo hunter2',
        '[ "$1" != get ] && echo "[]"',
        f'if [ "$1" = get ]; then {FAILED_REVISION}; else echo \'["hunter2"]\'; fi',
    ],
    ids=["other text", "nothing", "a manifest cut short", "no list", "no namespace", "no history"],
)
def test_unexpected_output_is_named_and_not_shown(script):
    env = {"HELM_BIN": write_program("wrapper", script)}
    result = postrender([configmap()], "--release=rel", "--skip=rehearsal", env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Helm printed something unexpected" in result.stderr
    assert "hunter2" not in result.stderr
