"""Bad input gets exit 2, an empty stdout and a message that names the cause."""

import copy
import os
import resource
import signal
import subprocess

import pytest
from support.commands import POSTRENDER, ok, on_terminal, postrender, text_of
from support.objects import (
    binding,
    configmap,
    container,
    job,
    pod_spec,
    reading,
    secret,
    service,
    statefulset,
    workload,
)

from postrender.cli import main as cli
from postrender.manifest.pointer import children, get, parent, steps

GOOD = "---\nkind: A\n"


def refusal(result):
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (GOOD + "---\n# Source: c/templates/x.yaml\nkind: Deployment\na: b: c\n", "c/templates/x.yaml, line 6"),
        (GOOD + "---\nkind: Service\na: [1,\n\nb: 2\n", "document 2, line 5"),
        (GOOD + "---\nkind: CustomResourceDefinition\na: 'open\nb: 2\n", "document 2, line 5"),
        ("a: 1\n\tb: 2\n", "document 1, line 2 of the input: invalid YAML: found a tab"),
        ("kind: A\nb:\xa01\nc: 2\n", "no-break space"),
        ("```yaml\nkind: A\n```\n", "Markdown fence"),
        ("kind: A\r---\rkind: B\r", "not CR"),
        ("kind: Secret\nx: \x00\n", "document 1, line 2"),
        ("kind: Secret\nx: *nowhere\n", "line 2 of the input: invalid YAML: found an alias"),
        ("kind: Secret\nx: {{ .Values.x }}\n", "unrendered"),
        ("Error from the command before\n", "expected a Kubernetes object"),
        (
            "kind: X\nmetadata:\n  annotations:\n    postrenderer.helm.sh/postrender-filename: 'c/y.yaml'\n }\n",
            "c/y.yaml",
        ),
    ],
)
def test_broken_yaml_is_named_by_file_or_number_and_line(text, place):
    assert place in refusal(postrender(text))


@pytest.mark.parametrize("value", ["hunter2: x: y", "*hunter2", '"hunter2\\q"', "!hunter2!x y", "{[hunter2]: 1}"])
def test_a_yaml_error_quotes_nothing(value):
    assert "hunter2" not in refusal(postrender(f"kind: Secret\nstringData:\n  password: {value}\n"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_that_is_not_utf8_is_refused(encoding):
    assert "save it as UTF-8" in refusal(postrender("kind: X\n# café\n".encode(encoding)))


def bomb(levels):
    rows = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, levels)]
    return "---\nkind: Widget\na0: &a0 [x]\n" + "".join(rows)


PAST_A_LIMIT = {
    "size": (lambda: "# " + "x" * (64 << 20), "64 MiB"),
    "flow nesting": (lambda: "kind: Widget\na: " + "[" * 2_000_000, "100 levels"),
    "block nesting": (lambda: "kind: Widget\na:\n" + "- " * 200_000 + "x\n", "100 levels"),
    "indented nesting": (lambda: "kind: Widget\n" + "".join(" " * n + "a:\n" for n in range(150)), "100 levels"),
    "nesting through aliases": (
        lambda: "kind: Widget\na0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 500)),
        "100 levels",
    ),
    "one alias bomb": (lambda: bomb(12), "aliases expand"),
    "many small bombs": (lambda: bomb(6) * 1000, "aliases expand"),
    "aliases of long text": (lambda: f"kind: W\na: &a {'x' * 2**20}\nb: [{'*a, ' * 99}]\n", "aliases expand"),
}


@pytest.mark.parametrize(("make", "limit"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_within_a_gibibyte(make, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    result = subprocess.run([POSTRENDER], input=make(), capture_output=True, text=True, preexec_fn=cap)
    assert limit in refusal(result)


def test_the_deepest_allowed_document_can_be_edited_and_rewritten():
    text = "kind: X\na: " + "{a: " * 98 + "1" + "}" * 98 + "\nlast: |\n  no newline"
    patch = {"target": {"kind": "X"}, "patch": [{"op": "add", "path": "/b", "value": 1}]}
    assert ok(postrender(text, config={"patches": [patch]})).stdout.endswith("b: 1\n")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--profil=k3s"], 'did you mean "--profile"?'),
        (["--profile", "contained"], 'did you mean "containerd"?'),
        (["--profile containerd"], "its own --post-renderer-args"),
        (["--config"], "--config needs a value"),
        (["--config", "--quiet"], "--config needs a value"),
        (["--config", "-n", "shop"], "--config needs a value"),
        (["--namespace="], "--namespace needs a value"),
        (["--quiet=true"], "--quiet takes no value"),
        (["--profil", "k3s"], 'did you mean "--profile"?'),
        (["--allow-delete=data"], "takes Kind/name"),
        (["-ojson", "recreate"], "--output is only for plan and verify"),
        (["--config=missing.yaml"], "cannot read missing.yaml"),
        (["--previous=missing.yaml"], "cannot read missing.yaml"),
        (["--previous=/dev/null"], "holds no Kubernetes objects"),
        (["--offline", "--release=a"], "exclude each other"),
        (["--skip=renames"], "checksums, hostpaths"),
        (["--strategy=web=hold"], "Kind/name=STRATEGY"),
        (["--strategy=Job/a=renam"], 'did you mean "rename"?'),
        (["--yes"], "only for recreate"),
        (["--report=missing/report.json"], "cannot write missing/report.json"),
        (["paln"], 'did you mean "plan"?'),
        (["plan", "chart.yaml"], "manifests come on stdin"),
        (["verify"], "needs --release"),
        (["verify", "--release=a", "--timeout=soon"], "a duration"),
    ],
)
def test_bad_usage_says_what_to_type(args, message):
    assert message in refusal(postrender([configmap()], *args))


def test_a_missing_helm_is_named():
    assert "cannot run helm" in refusal(postrender([configmap()], "--release=a", env={"PATH": "/nonexistent"}))


def test_a_terminal_on_stdin_gets_a_hint_and_no_wait():
    code, screen = on_terminal(POSTRENDER)
    assert code == 2
    assert "manifests come on stdin" in screen


def test_a_closed_pipe_ends_the_run_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([POSTRENDER], input=GOOD.encode(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_ctrl_c_leaves_stdout_empty():
    pipe = subprocess.PIPE
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([POSTRENDER], stdin=pipe, stdout=pipe, stderr=pipe, **default) as process:
        process.stdin.write(b"# more than a pipe holds, so it is being read\n" * 50_000)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"postrender: interrupted\n")
    assert process.returncode == 130


def mistyped(manifests):
    """Each field in turn, as each wrong type."""
    pointers = [pointer for pointer, _ in children(manifests)]
    for pointer in pointers:
        pointers += [child for child, _ in children(get(manifests, pointer), pointer)]
        for wrong in (None, 7, "text", [], [None, 7, []], {"x": {}}):
            broken = copy.deepcopy(manifests)
            holder, step = get(broken, parent(pointer)), steps(pointer)[-1]
            holder[int(step) if isinstance(holder, list) else step] = wrong
            yield pointer, broken


@pytest.mark.slow
def test_no_field_of_the_wrong_type_crashes_a_pass(tmp_path, monkeypatch, capfd):
    mounts = [{"name": "h", "mountPath": "/var/lib/kubelet", "subPath": "a", "mountPropagation": "Bidirectional"}]
    variables = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]
    main = container(args=["--kubelet-root-dir=/var/lib/kubelet"], env=variables, volumeMounts=mounts)
    volumes = [{"name": "h", "hostPath": {"path": "/var/lib/kubelet"}}]
    volumes += [{"name": "c", "configMap": {"name": "settings", "items": [{"key": "a"}]}}]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"}}
    role["rules"] = [{"resources": ["configmaps", "secrets"], "resourceNames": ["settings"]}]
    web = workload(pod=pod_spec(main, volumes=volumes), annotations={"postrender/on-immutable-change": "hold"})
    new = [configmap(immutable=True), secret(), web, job(pod=reading()), statefulset(), binding(), service(), role]
    old = [configmap(data={"a": "0"}, immutable=True), workload(labels={"a": "b"}), *new[3:]]
    (tmp_path / "previous.yaml").write_text(text_of(old))
    for pointer, broken in mistyped(new):
        monkeypatch.setattr("postrender.run.Run.input_text", text_of(broken))
        cli.main(["plan", "--diff", "--previous=previous.yaml", "--profile=k0s"])
        assert "bug" not in capfd.readouterr().err, (pointer, get(broken, pointer))


def test_annotations_that_are_no_mapping_are_named():
    broken = workload(pod=reading())
    broken["spec"]["template"]["metadata"]["annotations"] = ["x"]
    message = "Deployment/web: spec.template.metadata.annotations must be a mapping"
    assert message in refusal(postrender([configmap(), broken]))
