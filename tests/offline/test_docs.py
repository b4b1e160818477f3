"""The README's examples run as written, and the manual names all that there is."""

import json
import os
import re
from pathlib import Path

import pytest
from support.commands import ROOT, examples, ok, postrender, run
from support.objects import binding

from postrender.cli.options import build_parsers, options_of
from postrender.config.load import built_in
from postrender.config.schema import SCHEMA, validated

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def checkout():
    Path("testdata").symlink_to(ROOT / "testdata")


def test_the_readmes_plan_is_what_it_prints(helm, checkout):
    (session,) = examples("README.md", "console")
    script = "\n".join(re.findall(r"(?m)^\$ (.*)", session))
    assert ok(run("sh", "-ec", script)).stdout == re.sub(r"(?m)^\$ .*\n", "", session)


def test_the_readmes_makefile_works(helm, checkout):
    Path("Makefile").write_text(examples("README.md", "make")[0])
    assert "checksum.postrender/configmap-login" in ok(run("make", "template")).stdout


def test_the_readmes_diff_is_from_the_demo_which_fits_a_screen():
    screen = ok(run("make", "--silent", "demo", cwd=ROOT)).stdout
    assert len(screen.splitlines()) <= 40
    for hunk in examples("README.md", "diff")[0].split("...\n"):
        assert hunk in screen


def test_the_references_config_and_json_are_true():
    assert list(validated(examples("docs/reference.md", "yaml")[0], "example")) == list(
        json.loads(Path(SCHEMA).read_text())["properties"]
    )
    shown = json.loads(examples("docs/reference.md", "json")[0])
    real = json.loads(postrender([binding("edit", "login")], "plan", "-ojson", previous=[binding(name="login")]).stdout)
    assert (list(shown), list(shown["totals"]), shown["findings"]) == (
        list(real),
        list(real["totals"]),
        real["findings"][:1],
    )


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("reference", list(options_of(*build_parsers().commands.values()))),
        ("host-paths", [f"`{name}`" for name in built_in("profiles")]),
        ("immutable-fields", [rule["kind"] for rule in built_in("immutable")["immutable"]]),
    ],
)
def test_the_manual_names_every_option_profile_and_kind(page, words):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [word for word in words if word not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=os.path.basename)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower().replace("-", " "), anchor
