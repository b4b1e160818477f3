"""postrender-helm: which words go where, and that it never takes itself for Helm."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.commands import POSTRENDER, checksums, load, ok, run, write_program
from support.objects import configmap, reading, workload
from support.release import write_chart

from postrender.cli.postrender_helm import plan_words

POSTRENDER_HELM = f"{POSTRENDER}-helm"


@pytest.fixture
def chart():
    return write_chart(Path("chart"), [configmap(), workload(pod=reading())])


@pytest.mark.parametrize(
    ("line", "plan"),
    [
        ("--kube-context diff diff upgrade --allow-unreleased diff c", "--kube-context diff --install diff c"),
        ("diff upgrade rel c --kube-version 1.30.0 -a a/v1 --context 3 --suppress-secrets --color", "rel c"),
        ("diff upgrade rel c --detailed-exitcode --output markdown", "rel c --exit-code --output=markdown"),
        ("diff upgrade rel c --detailed-exitcode=false --output=diff --dry-run=server --suppress Secret", "rel c"),
        (
            "diff upgrade rel c --set --context --reset-values --recreate",
            "rel c --set --context --reset-values --recreate",
        ),
    ],
)
def test_helm_diffs_line_becomes_a_plans(line, plan):
    assert list(plan_words(line.split())) == ["plan", *plan.split()]


@pytest.mark.parametrize(
    "flag", ["--show-secrets", "--suppress ConfigMap", "--suppress-output-line-regex x", "--dry-run", "--output dyff"]
)
def test_a_flag_of_helm_diff_that_changes_the_meaning_is_refused_by_name_and_not_with_2(flag):
    result = run(POSTRENDER_HELM, "diff", "upgrade", "rel", "chart", *flag.split())
    assert result.returncode == 1 and f"helm-diff's {flag.split()[0]} " in result.stderr


@pytest.mark.parametrize("line", ["version --short", "status missing", "upgrade --help", "diff version", ""])
def test_all_else_is_helms_own(helm, line):
    ours, helms = (run(program, *line.split()) for program in (POSTRENDER_HELM, "helm"))
    assert (ours.returncode, ours.stdout, ours.stderr) == (helms.returncode, helms.stdout, helms.stderr)


@pytest.mark.parametrize("disguise", ["link", "copy", "wrapper", "HELM_BIN"])
def test_it_never_takes_itself_for_helm(helm, chart, disguise):
    Path("bin").mkdir()
    env = {"PATH": f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"}
    if disguise == "link":
        Path("bin/helm").symlink_to(POSTRENDER_HELM)
    elif disguise == "copy":
        shutil.copy(POSTRENDER_HELM, "bin/helm")
    elif disguise == "wrapper":
        write_program("bin/helm", f'exec "{POSTRENDER_HELM}" "$@"')
    else:
        env["HELM_BIN"] = "postrender-helm"
    assert ok(run(POSTRENDER_HELM, "version", "--short", env=env)).stdout.startswith(f"v{helm}.")
    result = ok(run(POSTRENDER_HELM, "template", chart, "--before=sed s/name:.web$/&-x/", env=env))
    rendered = load(result.stdout)[1]
    assert (rendered["metadata"]["name"], list(checksums(rendered))) == ("web-x", ["configmap-settings"])
    assert result.stderr.count("running helm") == 1


def test_with_no_real_helm_it_says_so():
    Path("bin").mkdir()
    write_program("bin/helm", f'exec "{POSTRENDER_HELM}" "$@"')
    result = run(POSTRENDER_HELM, "version", env={"PATH": Path("bin").resolve()})
    assert result.returncode == 2 and "cannot find Helm itself" in result.stderr


@pytest.mark.both_helms
def test_the_callers_post_renderer_runs_first_and_then_the_configs(helm, chart):
    folder = Path(os.environ["HELM_PLUGINS"], "folder") if helm == 4 else Path("folder")
    folder.mkdir(parents=True)
    program = write_program(folder / "stamp", 'sed "s/name: web$/&-$1/"')
    command = {"platformCommand": [{"command": "${HELM_PLUGIN_DIR}/stamp"}, {"os": "plan9", "command": "false"}]}
    plugin = {"apiVersion": "v1", "name": "mine", "version": "1.0.0", "type": "postrenderer/v1"}
    (folder / "plugin.yaml").write_text(json.dumps(plugin | {"runtime": "subprocess", "runtimeConfig": command}))
    Path("config.yaml").write_text("before: sed s/web-first/&-second/")
    flags = ("--post-renderer", "mine" if helm == 4 else program, "--post-renderer-args=first")
    result = ok(run(POSTRENDER_HELM, "template", "rel", chart, *flags, env={"POSTRENDER_CONFIG": "config.yaml"}))
    assert load(result.stdout)[1]["metadata"]["name"] == "web-first-second"
