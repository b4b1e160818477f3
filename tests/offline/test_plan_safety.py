"""A plan can be posted: it shows no secret, and a chart's text stays text."""

import json
import re
from pathlib import Path

import pytest
from support.commands import ok, postrender
from support.objects import binding, claim, configmap, container, job, obj, pod_spec, secret, workload

FORMATS = ["text", "json", "markdown"]


def shown_lines(lines, *others):
    """How the plan shows these lines in a new ConfigMap, between two lines that have nothing to hide."""
    text = "\n".join(["host: db", *lines, "port: 80"])
    plan = json.loads(ok(postrender([configmap(data={"f": text}), *others], "plan", "-ojson")).stdout)
    (diff,) = (each["diff"] for each in plan["objects"][0]["changes"] if each["field"] == "data.f")
    assert (diff[1], diff[-1]) == ("+host: db", "+port: 80")
    return [line[1:] for line in diff[2:-1]]


@pytest.mark.parametrize("output", FORMATS)
def test_no_repeat_of_a_secret_is_shown_and_the_rest_is_readable(output):
    def chart(word, number):
        values = {"long": f"{word}-{word}", "short": word, "file": f"user: shop\npassword: {word}x9\n"}
        env = {"A": values["long"], "B": word, "C": f"{word}x9", "DB_PASSWORD": f"{word}2", "MODE": f"mode-{number}"}
        main = container(
            env=[{"name": name, "value": value} for name, value in env.items()],
            args=[f"--login=me:{word}", "--token", f"{word}3", f"--level={number}"],
        )
        file = f"workers: {number}\nurl: db://me:{word}4@db\ncopy: {values['long']}\n"
        annotations = {"copy": word, values["long"]: "key"}
        return [secret(data=values), configmap(data={"f": file}), workload(pod=pod_spec(main), annotations=annotations)]

    text = ok(postrender(chart("zebra", 2), "plan", "--diff", "-o", output, previous=chart("llama", 1))).stdout
    assert not re.search("zebra|llama", text)
    assert [part for part in ("mode-2", "--level=2", "+workers: 2", "data.long") if part not in text] == []


@pytest.mark.parametrize(
    "text",
    [
        "password: tulip",
        "requirepass x\nmasterpassword tulip",
        'export API_KEY="tulip"',
        '{"a": 1, "clientSecret": "tulip"}',
        "<password>tulip</password>",
        "run --db-pass tulip",
        "password: |\n  one\n\n  tulip",
        "tokens:\n- tulip",
        "- name: DB_PASSWORD\n  value: tulip",
        "{name: DB_PASSWORD, value: tulip}",
        "- --password\n- tulip",
        "header Bearer tulip.tulip",
        "tulip0A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5",
        "known-name-token: tulip",
        "token_url: https://login.example.test/?secret=tulip",
        "slack_webhook_url: https://example.test/tulip",
    ],
)
def test_what_looks_like_a_password_is_hidden_although_no_secret_has_it(text):
    assert "tulip" not in "".join(shown_lines(text.split("\n"), secret(data={"a": "known-name-token"})))


def test_what_only_points_to_a_secret_is_shown():
    lines = ["secretName: tls", "password_file: /p", "useToken: true", "app@sha256:" + "a1" * 32]
    lines += ["token_url = https://login.example.test/token", "TOKEN_ENDPOINT=https://login.example.test"]
    assert shown_lines(lines) == lines


PHRASE = "tulip over the long fence and far beyond it to the last tulip"


@pytest.mark.parametrize(
    ("value", "repeat"),
    [
        (PHRASE, "words: tulip over the long fence and far beyond it to the\n  last tulip"),
        ("tulip", "run mysql -ptulip"),
        ("t&lip", "query x=t%26lip"),
        ("root:tulip-77@tcp(db:3306)/shop", "login tulip-77"),
    ],
    ids=["wrapped", "after a short flag", "short and escaped", "in an address with no scheme"],
)
def test_a_secrets_value_is_hidden_in_any_form(value, repeat):
    assert "lip" not in "".join(shown_lines(repeat.split("\n"), secret(data={"a": value})))


def test_a_secrets_value_stays_hidden_after_a_patch_has_replaced_it():
    chart = [obj("v1", "Secret", "login", stringData={"a": "zebra-77"}), configmap(data={"a": "zebra-77"})]
    patch = {"target": {"kind": "Secret"}, "patch": [{"op": "replace", "path": "/stringData/a", "value": "other-88"}]}
    Path("config.yaml").write_text(json.dumps({"patches": [patch]}))
    text = ok(postrender(chart, "plan", "--config=config.yaml", previous=[configmap()])).stdout
    assert "data.a" in text and "zebra" not in text


def every_output(new, old, *args):
    """What the filter prints, its report, and the plan in each format."""
    outputs = [postrender(new, *args, "--report=report.json", previous=old).stderr, Path("report.json").read_text()]
    plans = (postrender(new, "plan", "--diff", "--verbose", "-o", output, *args, previous=old) for output in FORMATS)
    return [*outputs, *(plan.stdout + plan.stderr for plan in plans)]


@pytest.mark.parametrize("strategy", ["rename", "hold", "recreate"])
def test_a_rename_a_hold_and_a_block_hide_what_the_plan_hides(strategy):
    def chart(word, variable):
        main = container(env=[{"name": variable, "value": f"{word}1"}], args=["--token", f"{word}2", f"-{len(word)}"])
        runner = job(pod=pod_spec(main))
        runner["spec"]["template"]["metadata"] = {"annotations": {"to": f"db://me:{word}3@db", "copy": f"{word}4"}}
        parameters = {"encryptionPassphrase": f"{word}5"}
        storage = obj("storage.k8s.io/v1", "StorageClass", "disk", provisioner="p", parameters=parameters)
        return [secret(data={"url": f"db://me:{word}4@db"}), runner, storage]

    # The old value keeps its private name, although the new variable at its place has another.
    new, old = chart("zebra", "API_TOKEN"), chart("alpaca", "DB_PASSWORD")
    for text in every_output(new, old, f"--strategy=Job/migrate={strategy}", f"--strategy=StorageClass/*={strategy}"):
        assert "encryptionPassphrase" in text and not re.search("zebra|alpaca", text)


def test_a_password_stays_hidden_when_an_ordinary_variable_takes_its_place():
    def chart(name, value):
        return [job(pod=pod_spec(container(env=[{"name": name, "value": value}])))]

    for text in every_output(chart("MODE", "fast"), chart("DB_PASSWORD", "zebra")):
        assert "fast" in text and "zebra" not in text


@pytest.mark.parametrize("key", ["user", "password"])
def test_names_kinds_roles_and_images_are_shown_although_a_secret_has_the_word(key):
    def chart(role, version):
        main = container("postgres", f"postgres:{version}", workingDir=f"/var/lib/postgresql/{version}")
        secrets = [secret(f"s{at}", {key: word}) for at, word in enumerate(["admin", "postgres", "ClusterRole"])]
        return [*secrets, binding(role), job("postgres-init", pod_spec(main))]

    for text in every_output(chart("admin", 17), chart("view", 16)):
        assert re.search(r"(?s)roleRef\.name.{,40}view.{,40}admin", text)
        assert [
            part for part in ("postgres:17", "postgresql/17", "to postgres-init-") if part not in text.replace("`", "")
        ] == []


def test_an_image_or_a_role_is_shown_in_a_variable_or_a_file_too():
    def chart(role, image):
        operator = workload(pod=pod_spec(container(env=[{"name": "DB_IMAGE", "value": image}])))
        settings = configmap(data={"default-role": role, "values.yaml": f"a: 1\nimage: x/{image}\n"})
        return [secret(data={"user": "admin", "database": "postgres"}), settings, operator]

    text = ok(postrender(chart("admin", "postgres:17"), "plan", previous=chart("view", "postgres:16"))).stdout
    assert [part for part in ('-> "admin"', '-> "postgres:17"', "+image: x/postgres:17") if part not in text] == []


def outside_code(markdown):
    without_blocks = re.sub(r"(?ms)^ *(`{3,})\w*\n.*?^ *\1$", "", markdown)
    return re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", without_blocks)


@pytest.mark.parametrize(
    "text",
    ["<img src=x> @all", "` [x](//x) ``", "a\n```\n# x @all\n</details>", "\x1b[2J\u202ex", "www.x.io #1 :x: **x**"],
)
def test_a_charts_text_stays_text(text):
    def chart(value):
        web = workload(name=text, pod=pod_spec(container(text, value)))
        web["spec"]["template"]["metadata"]["annotations"] = {text: value}
        return [web, configmap(data={text: f"{value}\n"}), obj("v1", text, value)]

    old = [*chart("old"), claim(text)]
    markdown = postrender(chart(text), "plan", "-omarkdown", previous=old).stdout
    ours = re.sub(
        r"(?m)^### |^\*\*[\w ]+\*\*|^<details><summary>[\w ]+</summary>$|^</details>$", "", outside_code(markdown)
    )
    assert not re.search(r"[<>@#*`\[]|www\.|:x:", ours)
    assert outside_code(markdown).count("</details>") == 1
    filtered = postrender(chart(text), previous=old).stderr
    for output in (markdown, filtered, postrender(chart(text), "plan", previous=old).stdout):
        assert "PersistentVolumeClaim/" in output
        assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize(("objects", "lines"), [(2, 3000), (900, 2)])
def test_markdown_fits_a_comment_and_says_that_it_is_cut(objects, lines):
    def chart(word):
        text = "".join(f"{word} {number} {'é' * 30}\n" for number in range(lines))
        return [configmap(f"c{number}", {f"f{number}": text}) for number in range(objects)]

    markdown = postrender(chart("new"), "plan", "-omarkdown", previous=[*chart("old"), claim()]).stdout
    assert len(markdown.encode()) <= 65_536
    assert "parts are cut" in markdown and "(cut: " in markdown
    assert markdown.index("**Blocked**") < markdown.index("**Deleted**") < markdown.index("**Changed**")
    assert markdown.endswith("</details>\n")
