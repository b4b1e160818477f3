"""postrender's own command line."""

import pytest

from postrender.cli.arguments import Arguments
from postrender.cli.options import Command, Output, build_parsers, options_of
from postrender.manifest.resource import Resource


@pytest.mark.parametrize(
    "line",
    [
        "plan --release plan -n shop -o json --profile a --profile=b",
        "--release plan -nshop -ojson --profile a --profile b plan",
        "--profile=a --output json plan --namespace=shop --profile b --release=plan",
        "--release=other --release plan -n=shop -o=json --profile a --profile b -- plan",
    ],
)
def test_options_may_stand_before_or_after_the_command(line):
    arguments = Arguments(line.split())
    assert arguments.command is Command.PLAN
    assert (arguments.release, arguments.namespace, arguments.output) == ("plan", "shop", Output.JSON)
    assert arguments.profile == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [("", None), ("--no-live-config --live-config", True), ("--live-config plan --no-live-config", False)],
)
def test_the_last_word_on_live_config_counts(line, expected):
    assert Arguments(line.split()).settings().live_config is expected


def test_only_options_that_change_the_manifests_are_repeated_in_a_suggested_command():
    words = ["--before", "sed -e s/a=b/c/", "--quiet", "-n", "shop", "--adopt", "--allow-delete=Secret/a"]
    assert Arguments(words).shaping_words == ["--before=sed -e s/a=b/c/", "--adopt", "--allow-delete=Secret/a"]


@pytest.mark.parametrize(("pattern", "matches"), [("secret/db-*", True), ("Secret/db", False), ("Job/db-1", False)])
def test_allow_delete_takes_a_kind_in_any_case_and_a_glob(pattern, matches):
    (allowed,) = Arguments([f"--allow-delete={pattern}"]).settings().allow_delete
    assert allowed.matches(Resource({"kind": "Secret", "metadata": {"name": "db-1"}})) is matches


def test_every_option_has_a_typed_default():
    options = options_of(*build_parsers().commands.values())
    assert [flag for flag, option in options.items() if not hasattr(Arguments, option.dest)] == []
