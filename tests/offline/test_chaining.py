"""`--before`, and the warnings for when Helm goes around a post-renderer."""

import os
import re
from pathlib import Path

import pytest
from support.commands import (
    ROOT,
    TOOLS,
    checksums,
    example,
    findings,
    load,
    ok,
    postrender,
    rendered,
    run,
    text_of,
    write_program,
)
from support.objects import binding, configmap, reading, secret, workload

TEMPLATE = ("helm", "template", "demo", ROOT / "testdata/demo")


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.setenv("PATH", f"{TOOLS}/peers/bin{os.pathsep}{os.environ['PATH']}")


@pytest.mark.both_helms
def test_the_manuals_kustomize_runs_before_the_checksums(helm, peers):
    def by_kind(*command):
        return {each["kind"]: each for each in load(ok(run(*command, cwd=ROOT)).stdout)}

    chained = by_kind("sh", "-ec", example("docs/guide.md", "sh", "kustomize"))
    alone = by_kind(*TEMPLATE, "--post-renderer=postrender")
    assert chained["ConfigMap"]["data"] == alone["ConfigMap"]["data"] | {"banner": "Authorized use only"}
    assert checksums(chained["Deployment"]).keys() == checksums(alone["Deployment"]).keys()
    assert checksums(chained["Deployment"]) != checksums(alone["Deployment"])


def test_the_manuals_program_with_arguments_works(peers):
    option = re.search("`(--before='yq.*?)`", (ROOT / "docs/guide.md").read_text())[1]
    output = ok(run("sh", "-c", f"postrender {option}", stdin=text_of([configmap()]))).stdout
    assert load(output)[0]["metadata"]["labels"] == {"team": "ops"}


def test_programs_run_in_order_and_through_no_shell():
    write_program("my program", "sed s/one/two/")
    options = ("--before=./my program", "--before=sed 's/two/$HOME; `id`/'")
    assert rendered([configmap(data={"a": "one"})], *options) == [configmap(data={"a": "$HOME; `id`"})]


def test_a_tilde_means_the_home_folder(tmp_path):
    write_program("mine", "cat")
    assert rendered([configmap()], "--before=~/mine", env={"HOME": tmp_path}) == [configmap()]


def test_plan_sees_the_programs_output():
    (found, *_) = findings([binding("view")], "--before=sed s/view/edit/", previous=[binding("view")])
    assert (found["type"], found["changes"][0]["new"]) == ("rename", "edit")


def test_more_than_a_pipe_holds_passes_in_every_direction():
    write_program("noisy", "tee /dev/stderr")
    manifests = [configmap(data={"a": "é" * 500_000})]
    result = ok(postrender(manifests, "--before=./noisy"))
    assert (result.stdout, result.stderr) == (text_of(manifests), "")


def test_an_empty_chart_may_stay_empty():
    assert ok(postrender("# nothing\n", "--before=true")).stdout == ""


@pytest.mark.parametrize("command", [(), ("plan",)], ids=["filter", "plan"])
@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("cat; echo no such overlay >&2; exit 3", "--before ./mine failed with exit code 3:\n    no such overlay"),
        ("head -5; kill -9 $$", "failed with signal 9"),
        ("true", "printed no Kubernetes objects"),
        ("echo ---; echo '# done'", "printed no Kubernetes objects"),
        ("echo Building; cat", "line 1 of the output of --before ./mine"),
        (r"printf '\377'", "not UTF-8"),
        ("yes; true", "larger than the limit"),
    ],
)
def test_a_program_that_goes_wrong_stops_the_run(command, script, why):
    write_program("mine", script)
    result = postrender([configmap(data={"a": "x" * 200_000}), workload(pod=reading())], *command, "--before=./mine")
    assert (result.returncode, result.stdout) == (2, "")
    assert why in result.stderr


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("absent", "put it on the PATH"),
        ("fine", "write ./fine"),
        ("./plain", "must be an executable file"),
        ("./windows", "Unix line end"),
        ("./bare", "first line must be #!"),
        ("sed 's/a", "quote that is not closed"),
        (" ", "needs a value"),
    ],
)
def test_a_program_that_cannot_start_is_explained(value, why):
    write_program("fine", "cat")
    write_program("plain", "cat").chmod(0o644)
    write_program("windows", "").write_bytes(b"#!/bin/sh\r\ncat\r\n")
    write_program("bare", "").write_text("cat\n")
    result = postrender([configmap()], f"--before={value}")
    assert (result.returncode, result.stdout) == (2, "")
    assert why in result.stderr


def test_a_failure_shows_neither_a_secret_nor_the_programs_arguments():
    write_program("mine", "cat >&2; exit 1")
    result = postrender([secret(data={"pin": "4711"})], "--before=./mine --token=hunter2")
    assert "could quote a Secret" in result.stderr
    assert "4711" not in result.stderr and "hunter2" not in result.stderr


@pytest.mark.both_helms
def test_output_dir_warns_where_it_bypasses_us(helm):
    result = ok(run(*TEMPLATE, "--output-dir=out", "--post-renderer=postrender"))
    is_bypassed = "checksum.postrender" not in Path("out/demo/templates/deployment.yaml").read_text()
    assert ("--output-dir" in result.stderr) == is_bypassed == (helm == 3)


@pytest.mark.parametrize("helm", [3], indirect=True)
@pytest.mark.parametrize(("first", "warns"), [("cat", True), ("postrender", False)])
def test_a_post_renderer_that_helm_3_drops_is_named(helm, first, warns):
    result = ok(run(*TEMPLATE, f"--post-renderer={first}", "--post-renderer=postrender"))
    assert (f"{first} does not run; pass it to postrender with --before" in result.stderr) == warns


@pytest.mark.both_helms
def test_the_command_of_helm_diffs_dry_run_needs_no_cluster_when_offline(helm):
    flags = ("--is-upgrade", "--dry-run=client", "--post-renderer=postrender", "--post-renderer-args=--offline")
    assert "checksum.postrender" in ok(run(*TEMPLATE, *flags)).stdout
