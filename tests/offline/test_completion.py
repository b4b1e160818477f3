"""Shell completion, set up as the manual says and asked through the real shells."""

import re

import pytest
from support.commands import ROOT, TOOLS, ok, run, write_program

SETUP = dict(re.findall(r"(?m)^\| (\w+) \| `~.* \| `(.*)` \|$", (ROOT / "docs/install.md").read_text()))
# Each prints what the shell offers after the line in $LINE.
ASK = {
    "bash": """
        {setup}
        read -ra COMP_WORDS <<<"$LINE"; [[ $LINE != *' ' ]] || COMP_WORDS+=('')
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        "$(complete -p postrender | sed 's/.*-F //; s/ .*//')"; echo "${{COMPREPLY[@]}}"
    """,
    "fish": '{setup}; complete --do-complete "$LINE"',
    # zsh completes only in its line editor, so a second one runs on a terminal, and exits once the line is complete.
    "zsh": """
        zmodload zsh/zpty; zpty editor "$SHELL" -fi
        zpty -w editor 'autoload compinit; compinit -uD; {setup}'
        zpty -w editor 'leave() {{ print -r -- $BUFFER >line; exit }}; zle -N leave; bindkey "^X" leave; echo $((6*7))!'
        zpty -r editor ignored '*42!*'
        zpty -wn editor "$LINE"$'\\t\\C-x'
        zpty -r editor >/dev/null; cat line
    """,
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("postrender ver", "verify"),
        ("postrender upg", "upgrade"),
        ("postrender roll", "rollback"),
        ("postrender upgrade --upgrade-c", "--upgrade-crds"),
        ("postrender upgrade db chart --ato", "--atomic"),
        ("postrender rollback --ye", "--yes"),
        ("postrender upgrade db chart --values my", "my.yaml"),
        ("postrender --befo", "--before"),
        ("postrender plan --dif", "--diff"),
        ("postrender plan --output j", "json"),
        ("postrender --profile k3", "k3s"),
        ("postrender plan --config my", "my.yaml"),
    ],
)
def test_the_shell_completes_commands_options_and_values(shell, line, word):
    write_program("my.yaml", "")
    program = "bash" if shell == "bash" else TOOLS / "shells/bin" / shell
    script = ASK[shell].format(setup=SETUP[shell].replace("\\|", "|"))
    assert word in ok(run(program, "-c", script, env={"LINE": line, "SHELL": program, "TERM": "xterm"})).stdout.split()
