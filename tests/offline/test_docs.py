"""The README's examples run as written, and the manual names all that there is."""

import json
import os
import re
from pathlib import Path

import pytest
from support.commands import ROOT, examples, is_shown_as, load, ok, postrender, rendered, run
from support.objects import binding, container, job, pod_spec, workload

from postrender.config.load import built_in
from postrender.config.schema import SCHEMA, validated
from postrender.options import FIELDS

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
HOST_PATHS = (ROOT / "docs/host-paths.md").read_text().replace("SOCKET", "/run/containerd/containerd.sock")


@pytest.fixture
def checkout():
    Path("testdata").symlink_to(ROOT / "testdata")


def test_the_readmes_plan_is_what_it_prints(helm, checkout):
    (session,) = examples("README.md", "console")
    script = "\n".join(re.findall(r"(?m)^\$ (.*)", session))
    assert is_shown_as(ok(run("sh", "-ec", script)).stdout, re.sub(r"(?m)^\$ .*\n", "", session))


@pytest.mark.both_helms
def test_the_readmes_makefile_works(helm, checkout):
    Path("Makefile").write_text(examples("README.md", "make")[0])
    assert "checksum.postrender/configmap-login" in ok(run("make", "template")).stdout


def test_the_demo_shows_all_three_jobs_on_one_screen():
    screen = ok(run("make", "--silent", "demo", cwd=ROOT)).stdout
    assert len(screen.splitlines()) <= 40
    for edit in ('name: "login-70cc4ef3"', "checksum.postrender/configmap-login", "/etc/origin/master/htpasswd"):
        assert edit in screen


PATHS_IN_TEXT = re.findall(r"(?m)^\| [^|]+ \| `(.*)` \| `(.*)` \| `(.*)` \| `(.*)` \| `(.*)` \|$", HOST_PATHS)


@pytest.mark.parametrize(("profile", "volume", "mount", "text", "becomes"), PATHS_IN_TEXT)
def test_each_example_of_a_path_in_text_is_true(profile, volume, mount, text, becomes):
    source = {"emptyDir": {}} if volume == "emptyDir" else {"hostPath": {"path": volume}}
    main = container(args=[text], volumeMounts=[{"name": "node", "mountPath": mount}])
    (result,) = rendered([workload(pod=pod_spec(main, volumes=[{"name": "node", **source}]))], f"--profile={profile}")
    assert result["spec"]["template"]["spec"]["containers"][0]["args"] == [becomes]


COMMANDS = re.findall(r"(?m)^\| [^|]+ \| `(.*)` \| (\w+) \|$", (ROOT / "docs/references.md").read_text())


@pytest.mark.parametrize(("script", "result"), COMMANDS)
def test_each_example_of_a_name_in_a_command_is_true(script, result):
    waiter = workload(pod=pod_spec(container(args=[script])))
    upgrade = postrender([job(pod=pod_spec(container(image="app:2"))), waiter], "-nshop", previous=[job(), waiter])
    assert result == ("stops" if upgrade.returncode else "unchanged" if waiter in load(upgrade.stdout) else "followed")


def test_the_config_examples_are_valid_and_the_manual_names_every_key():
    for page in ("config", "references"):
        validated(examples(f"docs/{page}.md", "yaml")[0], "example")
    text = (ROOT / "docs/config.md").read_text()
    assert [key for key in json.loads(Path(SCHEMA).read_text())["properties"] if key not in text] == []


def test_the_json_example_is_true():
    shown = json.loads(examples("docs/json.md", "json")[0])
    real = json.loads(postrender([binding("edit", "login")], "plan", "-ojson", previous=[binding(name="login")]).stdout)
    assert (list(shown), list(shown["totals"]), shown["findings"]) == (
        list(real),
        list(real["totals"]),
        real["findings"][:1],
    )


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("reference", list(FIELDS)),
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
