"""Pods roll exactly when config that they read changes."""

import hashlib
import hmac

import pytest
from support.commands import PREFIX, checksums, ok, postrender, rendered
from support.objects import configmap, container, hook, job, obj, pod_spec, reading, reading_secret, secret, workload

TWO_KEYS = {"a": "1", "b": "2"}


def digests(*manifests, args=(), **options):
    return checksums(rendered(list(manifests), *args, **options)[-1])


def volume(**source):
    return pod_spec(volumes=[{"name": "v", **source}])


def variable(**source):
    return container(env=[{"name": "V", "valueFrom": source}])


def test_the_digests_that_users_have_in_their_clusters_never_change():
    pod = pod_spec(reading()["containers"][0], reading_secret()["containers"][0])
    manifests = configmap(data={"b": "é\n", "a": "1"}), secret(data={"password": "x"}), workload(pod=pod)
    assert digests(*manifests) == {
        "configmap-settings": hashlib.sha256("1:a1:11:b3:é\n".encode()).hexdigest()[:32],
        "secret-login": hashlib.scrypt(
            hashlib.sha256(b"8:password1:x").hexdigest()[:32].encode(),
            salt=b"postrender:Secret/login",
            n=2**14,
            r=8,
            p=1,
            dklen=16,
        ).hex(),
    }
    keyed = digests(*manifests, env={"POSTRENDER_HMAC_KEY": "key"})
    assert keyed == digests(*manifests) | {"secret-login": hmac.digest(b"key", b"8:password1:x", "sha256").hex()[:32]}


def test_long_names_get_distinct_keys_of_63_characters_that_never_change():
    names = ["x" * 53, "x" * 60 + "-a", "x" * 60 + "-b"]
    pod = pod_spec(volumes=[{"name": name, "configMap": {"name": name}} for name in names])
    assert sorted(digests(*map(configmap, names), workload(pod=pod))) == sorted(
        ["configmap-" + "x" * 53]
        + [
            f"configmap-{'x' * 40}_{hashlib.sha256(f'configmap-{name}'.encode()).hexdigest()[:12]}"
            for name in names[1:]
        ]
    )


@pytest.mark.parametrize(
    ("pod", "reads_b"),
    [
        (reading(), True),
        (volume(configMap={"name": "settings"}), True),
        (volume(configMap={"name": "settings", "items": []}), True),
        (volume(configMap={"name": "settings", "items": [{"key": "a", "path": "a"}]}), False),
        (volume(projected={"sources": [{"configMap": {"name": "settings"}}]}), True),
        (volume(projected={"sources": [{"configMap": {"name": "settings", "items": [{"key": "a"}]}}]}), False),
        (pod_spec(variable(configMapKeyRef={"name": "settings", "key": "a"})), False),
        (pod_spec(initContainers=[variable(configMapKeyRef={"name": "settings", "key": "a"})]), False),
        (pod_spec(*(variable(configMapKeyRef={"name": "settings", "key": key}) for key in "ab")), True),
    ],
)
def test_the_digest_covers_the_keys_that_are_read(pod, reads_b):
    base, other_a, other_b = (
        digests(configmap(data=TWO_KEYS | change), workload(pod=pod)) for change in ({}, {"a": "x"}, {"b": "x"})
    )
    assert base != other_a
    assert (base != other_b) is reads_b


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (volume(secret={"secretName": "login"}), ["secret-login"]),
        (volume(projected={"sources": [{"secret": {"name": "login"}}]}), ["secret-login"]),
        (pod_spec(variable(secretKeyRef={"name": "login", "key": "password"})), ["secret-login"]),
        (pod_spec(imagePullSecrets=[{"name": "login"}]), []),
        (reading("login"), []),
    ],
)
def test_secrets_are_sources_where_the_pod_reads_them(pod, expected):
    assert list(digests(secret(), workload(pod=pod))) == expected


def test_metadata_and_the_spelling_of_data_make_no_difference():
    encoded = obj("v1", "Secret", "login", {"note": "x"}, "prod", data={"password": "e\nA=="})
    reader = workload(pod=reading_secret())
    assert digests(secret(data={"password": "x"}), reader) == digests(encoded, reader) != {}


def test_the_charts_own_annotations_stay():
    web = workload(pod=reading())
    web["spec"]["template"]["metadata"]["annotations"] = {"checksum/config": "theirs"}
    annotations = rendered([configmap(), web])[1]["spec"]["template"]["metadata"]["annotations"]
    assert list(annotations) == ["checksum/config", PREFIX + "configmap-settings"]


@pytest.mark.parametrize(
    ("sources", "reader", "args", "found"),
    [
        (["a"], "b", [], False),
        (["a"], None, [], True),
        (["a", "b"], None, [], False),
        (["a", "b"], None, ["--namespace=b"], True),
        (["a"], None, ["--namespace=b"], False),
        ([None], "b", ["--namespace=b"], True),
    ],
)
def test_a_missing_namespace_is_the_releases(sources, reader, args, found):
    configs = [configmap(namespace=namespace) for namespace in sources]
    assert bool(digests(*configs, workload(pod=reading(), namespace=reader), args=args)) is found


@pytest.mark.parametrize(
    ("api_version", "kind", "gets"),
    [
        ("apps/v1", "StatefulSet", True),
        ("apps/v1", "DaemonSet", True),
        ("apps.openshift.io/v1", "DeploymentConfig", True),
        ("argoproj.io/v1alpha1", "Rollout", True),
        ("serving.knative.dev/v1", "Service", True),
        ("apps.kruise.io/v1alpha1", "CloneSet", True),
        ("batch/v1", "Job", False),
        ("apps/v1", "ReplicaSet", False),
        ("example.com/v1", "Deployment", False),
    ],
)
def test_which_kinds_get_checksums(api_version, kind, gets):
    assert bool(digests(configmap(), workload(kind, pod=reading(), api_version=api_version))) is gets


def test_cronjobs_and_hooks_get_none_even_if_asked():
    opt_in = {"postrender/checksum": "true"}
    cron = obj("batch/v1", "CronJob", "c", opt_in, spec={"jobTemplate": {"spec": job(pod=reading())["spec"]}})
    manifests = [configmap(), cron, workload(pod=reading(), annotations=hook("post-upgrade") | opt_in)]
    assert rendered(manifests) == manifests


def test_the_config_names_more_kinds():
    config = {"workloads": [{"group": "example.com", "kind": "Worker", "podTemplate": "/spec/template"}]}
    assert digests(configmap(), workload("Worker", pod=reading(), api_version="example.com/v1"), config=config)


def test_opting_out_and_in():
    out, opt_in = {"postrender/checksum": "false"}, {"postrender/checksum": "true"}
    assert not digests(configmap(annotations=out), workload(pod=reading()))
    assert not digests(configmap(), workload(pod=reading(), annotations=out))
    assert not digests(configmap(), workload(pod=reading()), args=["--skip=checksums"])
    assert digests(configmap(), job(pod=reading(), annotations=opt_in))
    result = postrender([configmap(), workload(pod=reading(), annotations={"postrender/checksum": "never"})])
    assert (result.returncode, result.stdout) == (2, "")


def test_a_hook_is_a_source_only_before_an_upgrade_and_yields_to_a_regular_object():
    reader, other = workload(pod=reading()), {"a": "hook"}
    assert not digests(configmap(annotations=hook("pre-install")), reader)
    assert digests(configmap(annotations=hook("pre-install, pre-upgrade")), reader)
    assert digests(configmap(), configmap(data=other, annotations=hook("pre-upgrade")), reader) == digests(
        configmap(), reader
    )


def test_depends_on_declares_what_is_read_through_the_api():
    web = workload(annotations={"postrender/depends-on": "configmap/settings, Secret/login,secret/gone"})
    assert sorted(digests(configmap(), secret(), web)) == ["configmap-settings", "secret-login"]
    assert "names Secret/gone, which the chart does not render" in postrender([configmap(), web]).stderr
    assert postrender([workload(annotations={"postrender/depends-on": "settings"})]).returncode == 2


MOUNT = {"name": "v", "mountPath": "/etc/app"}
RELOADER = container("sidecar", "example.com/prometheus-config-reloader:1", volumeMounts=[MOUNT])


@pytest.mark.parametrize(
    ("containers", "annotations", "gets"),
    [
        ({"containers": [container(volumeMounts=[MOUNT]), RELOADER]}, None, False),
        ({"containers": [container(volumeMounts=[MOUNT]), RELOADER]}, {"postrender/checksum": "true"}, True),
        ({"containers": [container(volumeMounts=[MOUNT | {"subPath": "a"}]), RELOADER]}, None, True),
        ({"containers": [*reading()["containers"], RELOADER]}, None, True),
        ({"containers": [container(volumeMounts=[MOUNT]), RELOADER | {"volumeMounts": []}]}, None, True),
        ({"initContainers": [RELOADER]}, None, True),
        ({"initContainers": [RELOADER | {"restartPolicy": "Always"}]}, None, False),
    ],
)
def test_mounted_config_is_left_to_a_reloader(containers, annotations, gets):
    pod = volume(configMap={"name": "settings"}) | containers
    assert bool(digests(configmap(), workload(pod=pod, annotations=annotations))) is gets


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"kind": "StatefulSet", "updateStrategy": {"type": "OnDelete"}}, "OnDelete"),
        ({"kind": "StatefulSet", "updateStrategy": {"rollingUpdate": {"partition": 2}}}, "partition"),
        ({"kind": "StatefulSet", "updateStrategy": {"rollingUpdate": {"partition": 0}}}, ""),
        ({"paused": True}, "paused"),
        ({"kind": "DeploymentConfig", "api_version": "apps.openshift.io/v1", "triggers": []}, "ConfigChange"),
        ({"kind": "DeploymentConfig", "api_version": "v1", "triggers": [{"type": "ConfigChange"}]}, ""),
        ({"kind": "DeploymentConfig", "api_version": "apps.openshift.io/v1"}, ""),
    ],
)
def test_a_checksum_that_rolls_nothing_is_warned_of(fields, why):
    notices = ok(postrender([configmap(), workload(pod=reading(), **fields)])).stderr
    assert why in notices if why else notices == ""


def test_a_knative_service_with_a_fixed_revision_name_is_left_alone():
    served = workload("Service", pod=reading(), api_version="serving.knative.dev/v1")
    served["spec"]["template"]["metadata"]["name"] = "web-v1"
    assert not digests(configmap(), served)
    assert "gets no checksums" in postrender([configmap(), served]).stderr
