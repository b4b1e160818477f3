"""postrender's own command line."""

import json

import pytest

from postrender.cli.arguments import parse
from postrender.config.schema import SCHEMA
from postrender.files import read_text
from postrender.manifest.resource import Resource
from postrender.options import OPTIONS, Command, Output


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
    options = parse(line.split()).options
    assert options.command is Command.PLAN
    assert (options.release, options.namespace, options.output) == ("plan", "shop", Output.JSON)
    assert options.profile == ("a", "b")


@pytest.mark.parametrize(
    ("line", "expected"),
    [("", None), ("--no-live-config --live-config", True), ("--live-config plan --no-live-config", False)],
)
def test_the_last_word_on_live_config_counts(line, expected):
    assert parse(line.split()).options.live_config is expected


def test_only_options_that_change_the_manifests_are_repeated_in_a_suggested_command():
    words = ["--before", "sed -e s/a=b/c/", "--quiet", "-n", "shop", "--adopt", "--allow-delete=Secret/a"]
    assert parse(words).options.manifest_options == ["--before=sed -e s/a=b/c/", "--adopt", "--allow-delete=Secret/a"]


@pytest.mark.parametrize(("pattern", "matches"), [("secret/db-*", True), ("Secret/db", False), ("Job/db-1", False)])
def test_allow_delete_takes_a_kind_in_any_case_and_a_glob(pattern, matches):
    (allowed,) = parse([f"--allow-delete={pattern}"]).options.allow_delete
    assert allowed.matches(Resource({"kind": "Secret", "metadata": {"name": "db-1"}})) is matches


def test_the_schema_has_the_key_of_every_option():
    described = json.loads(read_text(SCHEMA, "the schema"))["properties"]
    assert [option.key for option in OPTIONS.values() if option.key and option.key not in described] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("upgrade rel chart", (True, False, ("delete",))),
        ("upgrade rel chart --recreate --fail-on=hold", (True, True, ("delete", "hold"))),
        ("template rel chart", (False, False, ("delete",))),
        ("rollback rel", (False, True, ())),
        ("rollback rel --no-recreate", (False, False, ())),
        ("verify --release=rel", (False, False, ())),
    ],
)
def test_a_command_takes_from_the_file_only_what_is_for_it(line, expected):
    file = {"upgradeCrds": True, "recreate": False, "failOn": ["delete"]}
    options = parse(line.split()).options.with_file(file, "config.yaml")
    assert (options.upgrade_crds, options.recreate, options.fail_on) == expected
