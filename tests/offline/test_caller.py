"""Finding the release on Helm's command line, and the user behind Helm."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from support.commands import POSTRENDER, ROOT, ok, on_terminal, run, text_of, write_program
from support.objects import binding, configmap
from support.release import write_chart

from postrender.errors import Error
from postrender.helm.caller import ancestors_from_proc, ancestors_from_psutil
from postrender.helm.command_line import CommandLine, Flag

DEMO = ROOT / "testdata/demo"
TEMPLATE = ("helm", "template", "rel", DEMO, "--post-renderer", "postrender")
NOTICE = "becomes /etc/origin/master/htpasswd"
pytestmark = pytest.mark.both_helms


@pytest.mark.parametrize(
    ("line", "release", "namespace"),
    [
        ("upgrade rel chart", "rel", ""),
        ("-n demo upgrade --install --wait rel chart --atomic", "rel", "demo"),
        ("upgrade -in demo -fvalues.yaml --set a=b --version 1 rel repo/chart", "rel", "demo"),
        ("upgrade --description -n --timeout 5m -n=a --namespace b -- rel chart", "rel", "b"),
        ("upgrade --server-side false --wait=watcher --new-switch --new-flag=x rel chart", "rel", ""),
        ("upgrade -v 1 rel -v=2 -v3 --v 4 --vmodule a=1 --logtostderr chart", "rel", ""),
        # helmfile
        (
            "--kube-context prod upgrade --install rel ./chart --create-namespace --kube-context prod --namespace demo"
            " --values /tmp/helmfile1/values --reset-values --history-max 10",
            "rel",
            "demo",
        ),
        # helm-diff, under Helm 3, under Helm 4, and with HELM_DIFF_USE_UPGRADE_DRY_RUN
        ("template rel chart --namespace demo --values /tmp/v --validate --is-upgrade --dry-run=client", "rel", "demo"),
        ("template rel chart --dry-run=server --is-upgrade --api-versions a/v1 --kube-version 1.34", "rel", ""),
        ("upgrade rel chart --namespace demo --install --dry-run=server", "rel", "demo"),
        ("template --server-side rel chart --is-upgrade", "rel", ""),
        ("template rel chart -n demo", None, "demo"),
        ("template rel chart --is-upgrade=false", None, ""),
        ("install chart --generate-name", None, ""),
    ],
)
def test_the_release_is_found_on_helms_command_line(line, release, namespace):
    caller = CommandLine(["--post-renderer", "postrender", *shlex.split(line)])
    assert (caller.release(), caller.value(Flag.NAMESPACE) or "") == (release, namespace)


@pytest.mark.parametrize(
    "line", ["upgrade --new-flag value rel chart", "--new-flag value upgrade rel chart", "template chart --is-upgrade"]
)
def test_a_line_that_is_not_understood_is_never_guessed_at(line):
    with pytest.raises(Error, match="--release"):
        CommandLine([*shlex.split(line)]).release()


def test_every_flag_that_helm_documents_is_understood(helm):
    for verb in ("upgrade", "template"):
        usage = ok(run("helm", verb, "--help")).stdout.partition("\nFlags:\n")[2]
        rows = [
            row.strip().split("   ")[0].split() for row in usage.splitlines() if row.startswith(("  -", "      --"))
        ]
        assert len(rows) > 40
        for words in rows:
            flags = [word.rstrip(",") for word in words if word.startswith("-")]
            value = ["true"] if len(words) > len(flags) and "[=" not in words[-1] else []
            for flag in flags:
                assert CommandLine([verb, flag, *value, "rel", "chart", "--is-upgrade"]).release() == "rel", flag


def test_every_flag_that_helm_hides_is_understood(helm):
    klog = "v vmodule log-dir log-file log-file-max-size log-backtrace-at stderrthreshold alsologtostderrthreshold"
    switches = "logtostderr alsologtostderr add-dir-header one-output skip-headers skip-log-headers"
    for flag in (f"--{name}" for name in f"{klog} {switches}".split()):
        answer = run("helm", "version", flag).stderr
        if "unknown flag" not in answer:
            value = ["1"] if "needs an argument" in answer else []
            assert CommandLine(["upgrade", flag, *value, "rel", "chart"]).release() == "rel", flag


def test_helm_is_found_under_any_name(helm, tmp_path):
    shutil.copy(shutil.which("helm"), tmp_path / "deployer")
    assert NOTICE in ok(run(tmp_path / "deployer", *TEMPLATE[1:])).stderr


@pytest.mark.parametrize("words", ["sync", "upgrade rel chart", "helm sync"])
def test_a_script_with_helms_arguments_is_not_helm(words):
    write_program("deploy", "postrender --version && postrender --previous=old.yaml && postrender <old.yaml; exit $?")
    Path("old.yaml").write_text(text_of([binding()]))
    result = ok(run("./deploy", *words.split(), "--post-renderer", "postrender", stdin=text_of([binding()])))
    assert result.stdout.endswith(text_of([binding()]) * 2)


@pytest.mark.parametrize("name", ["helm", "/opt/helm-v3.19"])
def test_a_program_that_only_says_helm_must_be_told_the_release(name):
    write_program("emulator", "postrender --version && postrender; exit $?")
    result = run(
        "./emulator", name, "upgrade", "rel", "chart", "--post-renderer=postrender", stdin=text_of([binding()])
    )
    assert (result.returncode, result.stdout.split()[0]) == (2, "postrender")
    assert "--release=NAME" in result.stderr


def go_program(name, module="example.com/provider"):
    """A shell that has the build info of a Go program with Helm as a dependency."""
    build_info = f"path\t{module}\nmod\t{module}\tv1.0.0\t\ndep\thelm.sh/helm/v3\tv3.19.0\th1:x\n"
    Path(name).write_bytes(Path(shutil.which("sh")).read_bytes() + build_info.encode())
    Path(name).chmod(0o755)
    Path("in.yaml").write_text(text_of([binding()]))
    write_program("wrapper", 'postrender "$@"; exit $?')
    return Path(name).resolve()


@pytest.mark.parametrize("post_renderer", ["postrender", "./wrapper"])
def test_a_program_with_helm_as_a_library_must_name_the_release(post_renderer):
    result = run(go_program("terraform-provider-helm"), "-c", f"cat in.yaml | {post_renderer}; exit $?")
    assert (result.returncode, result.stdout) == (2, "")
    assert "terraform-provider-helm uses Helm as a library" in result.stderr and "--release=NAME" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "cat in.yaml | postrender --offline",
        "cat in.yaml | ./wrapper --previous=in.yaml",
        "cat in.yaml | postrender plan",
        "sh -c 'cat in.yaml | postrender; exit $?'",
        "sh -c 'postrender <in.yaml; exit $?'",
        shlex.join(map(str, TEMPLATE)),
    ],
    ids=["offline", "previous", "plan", "a pipe", "a file", "the Helm binary"],
)
def test_other_runs_below_a_program_with_helm_as_a_library_go_on(command):
    assert ok(run(go_program("deployer"), "-c", f"{command}; exit $?")).stdout


def test_helmfile_may_send_manifests_itself():
    helmfile = go_program("helmfile", "github.com/helmfile/helmfile")
    assert ok(run(helmfile, "-c", "cat in.yaml | postrender; exit $?")).stdout == text_of([binding()])


def test_psutil_finds_the_same_ancestors_as_proc():
    parent = next(ancestors_from_psutil())
    assert parent.pid == os.getppid()
    if os.path.isdir("/proc/self"):
        pid, words, binary, folder = next(ancestors_from_proc())
        assert parent == (pid, words, os.path.realpath(binary), os.path.realpath(folder))


def test_findings_reach_a_pipe_once_and_no_cluster_is_needed(helm):
    result = ok(run(*TEMPLATE))
    assert result.stderr.count(NOTICE) == 1
    assert "checksum.postrender/configmap-login" in result.stdout


def test_findings_reach_a_terminal_once(helm):
    assert on_terminal(*TEMPLATE)[1].count(NOTICE) == 1


@pytest.mark.parametrize(("redirect", "place"), [("2>>out", "out"), ("2>out", "state/postrender/postrender.log")])
def test_findings_reach_a_file_or_else_the_log(helm, redirect, place):
    ok(run("sh", "-c", f'"$@" {redirect}', "sh", *TEMPLATE))
    assert Path(place).read_text().count(NOTICE) == 1


def test_the_user_sees_once_why_an_argument_failed(helm):
    result = run(*TEMPLATE, "--post-renderer-args=--profile=contained")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count('did you mean "containerd"?') == 1


@pytest.mark.parametrize("word", ["plan", "--version"])
def test_only_the_filter_runs_as_the_post_renderer(helm, word):
    assert "cannot run as Helm's post-renderer" in run(*TEMPLATE, f"--post-renderer-args={word}").stderr


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_wrapper_script_may_stand_between(helm, tmp_path):
    wrapper = write_program(tmp_path / "wrapper", f'cat | "{POSTRENDER}" | cat')
    assert NOTICE in ok(run(*TEMPLATE[:-1], wrapper)).stderr


def test_nothing_in_the_working_folder_shadows_a_module(helm, tmp_path):
    (tmp_path / "postrender").mkdir()
    for name in ("yaml.py", "postrender/__init__.py", "postrender/__main__.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')\n")
    chart = write_chart(tmp_path / "chart", [configmap()])
    assert "name: settings" in ok(run("helm", "template", chart, "--post-renderer", "postrender")).stdout
