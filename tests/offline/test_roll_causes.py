"""Each roll has its true cause, and config that rolls nothing is named."""

import hmac

import pytest
from support.commands import checksums, findings, ok, postrender, rendered
from support.objects import claim, configmap, container, hook, obj, pod_spec, reading, reading_secret, secret, workload


def said(kind, manifests, *args, **options):
    return [each["message"] for each in findings(manifests, *args, **options) if each["type"] == kind]


def login(password="first"):
    return [secret(data={"password": password}), workload(pod=reading_secret())]


def key(value):
    return {"POSTRENDER_HMAC_KEY": value}


def depending_on(names, **fields):
    return workload(annotations={"postrender/depends-on": names}, **fields)


def sealed(text="AgB1", group="bitnami.com", **fields):
    return obj(f"{group}/v1", "SealedSecret", "login", spec={"encryptedData": {"password": text}}, **fields)


@pytest.mark.parametrize("before", [None, "one"])
def test_another_hmac_key_is_named_unless_the_secret_changed(before):
    options = {"previous": rendered(login(), env=key(before)), "env": key("two")}
    message = "new checksum of Secret/login, because POSTRENDER_HMAC_KEY is new or has changed"
    assert said("roll", login(), **options) == [message]
    assert said("roll", login("second"), **options) == ["Secret/login changed"]


def test_a_missing_hmac_key_rolls_only_for_new_content():
    deployed = rendered(login(), env=key("one"))
    assert rendered(login(), previous=deployed) == deployed
    assert said("roll", login("second"), previous=deployed) == ["Secret/login changed"]


@pytest.mark.parametrize("hmac_key", [None, "one"])
def test_the_key_is_not_blamed_when_helm_has_stored_other_text_than_was_hashed(hmac_key):
    deployed = rendered(login("first\n\n"), env=key(hmac_key))
    deployed[0] = login("first\n")[0]
    assert said("roll", login("second\n\n"), previous=deployed, env=key(hmac_key)) == ["Secret/login changed"]


@pytest.mark.parametrize(
    ("manifests", "args", "cause"),
    [
        (login(), ["--skip=checksums"], "--skip checksums is given"),
        ([secret(annotations={"postrender/checksum": "false"}), login()[1]], [], "it is opted out"),
    ],
)
def test_a_lost_checksum_has_its_cause(manifests, args, cause):
    (message,) = said("roll", manifests, *args, previous=rendered(login()))
    assert message.startswith(f"loses the checksum of Secret/login: {cause}")


def test_depends_on_takes_any_kind_and_ignores_its_metadata():
    def digests(source, names="sealedsecret/login", **options):
        return checksums(rendered([source, depending_on(names)], **options)[-1])

    hashed = b'4:spec37:{"encryptedData":{"password":"AgB1"}}'
    assert digests(sealed(), env=key("one")) == {"sealedsecret-login": hmac.digest(b"one", hashed, "sha256").hex()[:32]}
    assert digests(sealed()) == digests(sealed(annotations={"a": "b"}, status={"a": "b"}), "SealedSecret/login")
    assert digests(sealed()) == digests(sealed(), "sealedsecret.bitnami.com/login") != digests(sealed("AgB2"))
    assert digests(sealed()) != digests(sealed(), env=key("one"))
    assert digests(sealed(), "sealedsecret.example.com/login") == {}


def test_a_changed_dependency_is_named_and_one_that_is_not_rendered_is_warned_of():
    web = depending_on("sealedsecret/login")
    assert said("roll", [sealed("AgB2"), web], previous=rendered([sealed(), web])) == ["SealedSecret/login changed"]
    assert said("warning", [web]) == ["postrender/depends-on names sealedsecret/login, which the chart does not render"]


def test_a_workload_that_depends_on_another_does_not_see_that_ones_checksums():
    def chart(image):
        return [configmap(), workload(name="api", pod=reading(image=image)), depending_on("deployment/api")]

    deployed = rendered(chart("app:1"))
    assert said("roll", chart("app:1"), previous=deployed) == []
    assert said("roll", chart("app:2"), previous=deployed) == [
        "its pod template changed: image",
        "Deployment/api changed",
    ]
    (cause,) = said("roll", chart("app:1"), previous=deployed, env=key("one"))
    assert "POSTRENDER_HMAC_KEY" in cause


def test_the_plan_names_config_that_nobody_follows():
    (note,) = findings([workload(pod=reading_secret())])
    assert (note["type"], note["source"]) == ("note", "Secret/login")
    assert "--live-config" in note["message"]
    assert ok(postrender([workload(pod=reading_secret())])).stderr == ""
    assert said("note", [sealed(), depending_on("sealedsecret/login", pod=reading_secret())]) == []


def test_live_config_with_no_cluster_says_so():
    (warning,) = said("warning", [workload(pod=reading_secret())], "--live-config")
    assert "cannot hash Secret/login: no cluster is contacted" in warning


@pytest.mark.parametrize(("events", "kind"), [("post-upgrade", "warning"), ("pre-install", "note")])
def test_a_hook_that_cannot_be_followed_is_named(events, kind):
    (message,) = said(kind, [configmap(annotations=hook(events)), workload(pod=reading())])
    assert message.startswith("a change to ConfigMap/settings rolls nothing: it is a hook")


@pytest.mark.parametrize(
    ("modes", "fields", "verb"),
    [
        (["ReadWriteOnce"], {}, "may wait"),
        (["ReadWriteOncePod"], {}, "will wait"),
        (["ReadWriteMany"], {}, None),
        (["ReadWriteOnce"], {"strategy": {"type": "Recreate"}}, None),
        (["ReadWriteOnce"], {"strategy": {"rollingUpdate": {"maxSurge": 0}}}, None),
        (["ReadWriteOnce"], {"kind": "StatefulSet"}, None),
    ],
)
def test_a_roll_that_may_wait_for_a_claim_is_warned_of(modes, fields, verb):
    def chart(value):
        pod = reading() | {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
        return [configmap(data={"a": value}), claim(accessModes=modes), workload(pod=pod, **fields)]

    deployed = rendered(chart("1"))
    assert said("warning", chart("1"), previous=deployed) == []
    warnings = said("warning", chart("2"), previous=deployed)
    assert [verb in message and "claim data" in message for message in warnings] == [True] * bool(verb)


def batch(**spec):
    return obj("example.com/v1", "Batch", "nightly", spec=spec)


def test_with_no_release_an_unknown_kind_gets_no_checksums_but_a_line_of_config_that_gives_them():
    manifests = [configmap(), batch(template={"spec": reading()})]
    assert rendered(manifests) == manifests
    (warning,) = findings(manifests)
    (line,) = warning["ways"]
    assert checksums(rendered(manifests, config=line)[1])
    assert said("warning", manifests, config=line) == []


def test_a_second_pod_template_stays_named_once_the_first_has_a_rule():
    manifests = [configmap(), batch(head={"spec": reading()}, workers=[{"spec": reading()}])]
    first, second = findings(manifests)
    assert second["ways"] == []
    assert said("warning", manifests, config=first["ways"][0]) == [second["message"]]


def test_a_pod_spec_with_no_template_gets_no_config_line_and_one_that_reads_nothing_no_warning():
    (warning,) = findings([configmap(), batch(**reading())])
    assert (warning["ways"], "no pod template" in warning["message"]) == ([], True)
    assert findings([configmap(), batch(template={"spec": pod_spec()})]) == []


@pytest.mark.parametrize(("image", "causes"), [("app:1", []), ("app:2", ["its pod template changed: image"])])
def test_the_labels_that_a_recreate_gives_the_running_pods_are_no_roll(image, causes):
    new = workload(labels={"app": "new"}, pod=pod_spec(container(image=image)))
    assert said("roll", [new], "--recreate", previous=[workload()]) == causes


def annotated(value, **fields):
    web = workload(pod=reading(), **fields)
    web["spec"]["template"]["metadata"]["annotations"] = {"checksum/secret": value}
    return [configmap(), web]


@pytest.mark.parametrize("args", [[], ["--adopt"]])
def test_the_charts_own_checksum_is_named_and_not_the_first_checksum(args):
    causes = said("roll", annotated("b"), *args, previous=annotated("a"))
    assert causes == ["its pod template changed: annotation checksum/secret"]


def test_no_pods_and_an_empty_field_are_no_roll():
    assert said("roll", annotated("b", replicas=0), previous=rendered(annotated("a"))) == []
    assert said("roll", [workload(pod=pod_spec(container(env=[]), nodeSelector={}))], previous=[workload()]) == []


def test_a_paused_workload_is_warned_of_only_when_its_template_changes():
    deployed = rendered(annotated("a", paused=True))
    assert said("warning", annotated("a", paused=True), previous=deployed) == []
    for new in (annotated("b", paused=True), [configmap(data={"a": "2"}), annotated("a", paused=True)[1]]):
        (warning,) = said("warning", new, previous=deployed)
        assert warning.endswith("it is paused")
