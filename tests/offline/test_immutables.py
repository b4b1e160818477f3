"""Strategies, names and references, judged by the table alone."""

import hashlib

import pytest
from support.commands import checksums, findings, load, ok, postrender, rendered
from support.objects import (
    RBAC,
    asking,
    binding,
    claim,
    claim_template,
    configmap,
    container,
    crd,
    hook,
    job,
    obj,
    pod_spec,
    reading,
    reading_secret,
    secret,
    service,
    statefulset,
    workload,
)
from support.ways import ways_in

from postrender.config.load import built_in
from postrender.helm.revisions import RevisionIndex
from postrender.manifest.stream import Document, Stream

NEW_LABELS = {"app": "new"}
NEW_IMAGE = pod_spec(container(image="app:2"))


def names(manifests):
    return [each["metadata"]["name"] for each in manifests]


def outcome(old, new, *args, **options):
    """Every decision that the findings report, such as "rename" or "block and hold", or None."""
    types = {finding["type"] for finding in findings([new], *args, previous=[old], **options)}
    return " and ".join(sorted(types & {"rename", "hold", "block"})) or None


def frozen(value, **fields):
    return configmap(data={"a": value}, immutable=True, **fields)


def job_with(**fields):
    return job(pod=pod_spec(container(**fields)))


def storage_class(**fields):
    return obj("storage.k8s.io/v1", "StorageClass", "fast", provisioner="example.com/disk", **fields)


def storage(size):
    return {"resources": {"requests": {"storage": size}}}


CASES = {
    "value in a selector": (workload(), workload(labels=NEW_LABELS), "block"),
    "value in a DaemonSet's selector": (workload("DaemonSet"), workload("DaemonSet", labels=NEW_LABELS), "block"),
    "value in the selector of no pods": (workload(replicas=0), workload(labels=NEW_LABELS), "rename"),
    "key of a selector": (workload(), workload(labels={"name": "web"}), "hold"),
    "selector and claim labels": (
        statefulset(),
        statefulset([claim_template(labels={"chart": "2"})], labels={"name": "db"}),
        "hold",
    ),
    "selector and serviceName": (statefulset(), statefulset(labels={"name": "db"}, serviceName="new"), "block"),
    "pods that must not overlap": (workload(), workload(labels=NEW_LABELS, strategy={"type": "Recreate"}), "block"),
    "image of a Deployment": (workload(), workload(pod=NEW_IMAGE), None),
    "image of a Job": (job(), job(pod=NEW_IMAGE), "rename"),
    "backoff of a Job": (job(), job(backoffLimit=2), None),
    "equal quantities": (
        job_with(resources={"limits": {"cpu": "500m", "memory": "1Gi"}}),
        job_with(resources={"limits": {"cpu": 0.5, "memory": "1024Mi"}}),
        None,
    ),
    "default pull policy": (job(), job_with(imagePullPolicy="IfNotPresent", args=[]), None),
    "other pull policy": (job_with(image="app"), job_with(image="app", imagePullPolicy="IfNotPresent"), "rename"),
    "empty but not unset": (job(), job_with(securityContext={}), "rename"),
    "blank line of a script": (job_with(args=["a\n\n  b\n"]), job_with(args=["a\n  b\n"]), "rename"),
    "image of a Pod": (obj("v1", "Pod", "p", spec=pod_spec()), obj("v1", "Pod", "p", spec=NEW_IMAGE), None),
    "roleRef": (binding(), binding("edit"), "rename"),
    "roleRef, with a needless namespace": (
        binding(kind="ClusterRoleBinding", namespace="a"),
        binding("edit", kind="ClusterRoleBinding", namespace="b"),
        "rename",
    ),
    "same name in another namespace": (binding(namespace="a"), binding("edit", namespace="b"), None),
    "subjects": (binding(), binding(subjects=["bob"]), None),
    "immutable data": (frozen("1"), frozen("2"), "rename"),
    "data that becomes immutable": (configmap(), frozen("2"), None),
    "immutable flag removed": (frozen("1"), configmap(), "rename"),
    "stringData respelled": (
        secret(data={"p": "x"}, immutable=True),
        obj("v1", "Secret", "login", data={"p": "eA=="}, immutable=True, type="Opaque"),
        None,
    ),
    "Secret type": (secret(), secret(type="kubernetes.io/basic-auth"), "block"),
    "claim labels": (statefulset(), statefulset([claim_template(labels={"chart": "2"})]), "hold"),
    "claim size": (statefulset(), statefulset([claim_template(size="2Gi", labels={"chart": "2"})]), "block"),
    "default policy": (statefulset(), statefulset(podManagementPolicy="OrderedReady"), None),
    "to headless": (service(), service(clusterIP="None"), "block"),
    "address unpinned": (service(clusterIP="10.96.0.9"), service(), None),
    "no longer headless": (service(clusterIP="None"), service(), "block"),
    "from ExternalName": (service(type="ExternalName"), service(clusterIP="None"), None),
    "class parameters": (storage_class(), storage_class(parameters={"type": "ssd"}), "block"),
    "class default": (storage_class(), storage_class(volumeBindingMode="Immediate"), None),
    "claim grown": (claim(), claim(**storage("2Gi")), None),
    "claim shrunk": (claim(), claim(**storage("1G")), "block"),
    "claim class": (claim(storageClassName=""), claim(storageClassName="fast"), "block"),
    "hook": (job(annotations=hook("pre-upgrade")), job(pod=NEW_IMAGE, annotations=hook("pre-upgrade")), None),
}


@pytest.mark.parametrize(("old", "new", "expected"), CASES.values(), ids=CASES)
def test_the_table_gives_each_change_its_default_strategy(old, new, expected):
    assert outcome(old, new) == expected


def test_the_suffixes_that_users_have_in_their_clusters_never_change():
    manifests = [binding(), binding(kind="ClusterRoleBinding"), job(), frozen("1"), secret(immutable=True), workload()]
    assert names(rendered(manifests, "--always-rename")) == [
        "access-ea8273e5",
        "access-ea8273e5",
        "migrate-26ff4399",
        "settings-fde023d6",
        "login-495d3879",
        "web",
    ]
    assert names(rendered([workload(labels=NEW_LABELS)], previous=[workload(replicas=0)])) == ["web-a2b62679"]
    assert names(rendered(manifests[4:5], "--always-rename", env={"POSTRENDER_HMAC_KEY": "key"})) == ["login-a10e6810"]


def test_the_fields_that_make_a_suffix_never_change():
    """immutable.yaml says how to add a field that is left out of the suffix."""
    rules = [rule for rule in built_in("immutable")["immutable"] if not rule["kind"].startswith("PersistentVolume")]
    fields = {f"{rule['kind']}{field}" for rule in rules for field in rule.get("fields", ())}
    in_suffix = sorted(field for field in fields if "*" not in field and "/metadata/" not in field)
    assert hashlib.sha256(" ".join(in_suffix).encode()).hexdigest()[:16] == "0ee7fe6d0be26d10", in_suffix


def test_a_name_is_carried_until_an_immutable_field_changes_again():
    first = rendered([binding("edit")], previous=[binding()])
    assert first[0]["metadata"]["annotations"] == {"postrender/original-name": "access"}
    assert names(rendered([binding("edit", subjects=["bob"])], previous=first)) == names(first)
    assert names(rendered([binding("edit", annotations=asking("ignore"))], previous=first)) == names(first)
    assert names(rendered([binding()], previous=first)) not in (names(first), ["access"])


def test_a_second_pass_changes_nothing():
    old = [frozen("1"), job(pod=reading()), workload(pod=reading())]
    once = ok(postrender([frozen("2"), *old[1:]], previous=old)).stdout
    assert ok(postrender(once, previous=old)).stdout == once


def test_long_names_stay_within_the_limit_and_apart():
    jobs = ["j" * 47 + "-" + "x" * 14 + end for end in "ab"]
    first, second = names(rendered([job(name, NEW_IMAGE) for name in jobs], previous=[job(name) for name in jobs]))
    assert first != second
    assert len(first) <= 63
    assert "--" not in first


def test_a_flag_beats_the_annotation_which_beats_the_config():
    config = {"immutable": [{"kind": "RoleBinding", "strategy": "recreate"}]}
    assert outcome(binding(), binding("edit"), config=config) == "block"
    held = binding("edit", annotations=asking("hold"))
    assert outcome(binding(), held, config=config) == "hold"
    assert outcome(binding(), held, "--strategy=rolebinding/access=ignore", config=config) is None
    assert "matches no object" in postrender([binding()], "--strategy=Job/access=hold").stderr


def test_hold_keeps_the_deployed_values_and_lets_the_rest_through():
    old = statefulset([claim_template(labels={"chart": "1"})])
    new = statefulset([claim_template(labels={"chart": "2"}, annotations={"a": "b"})], pod=NEW_IMAGE)
    (held,) = rendered([new], previous=[old])
    assert held["spec"] == statefulset([claim_template(labels={"chart": "1"})], pod=NEW_IMAGE)["spec"]
    assert held["metadata"]["annotations"] == {"postrender/held": "spec.volumeClaimTemplates"}


def test_hold_keeps_a_secrets_data_however_it_is_spelled():
    new = secret(data={"p": "new"}, immutable=True, annotations=asking("hold"))
    (held,) = rendered([new], previous=[secret(data={"p": "x"}, immutable=True)])
    assert (held["data"], held.get("stringData")) == ({"p": "eA=="}, None)


def test_a_selector_is_held_only_if_it_matches_the_new_pods():
    assert outcome(workload(), workload(labels={"app": "web", "tier": "a"}, annotations=asking("hold"))) == "hold"
    assert outcome(workload(), workload(labels=NEW_LABELS, annotations=asking("hold"))) == "block"


def test_a_block_lists_every_object_field_and_way_on():
    old = [statefulset(), claim(storageClassName="slow")]
    result = postrender([statefulset(serviceName="other"), claim(storageClassName="fast")], previous=old)
    assert (result.returncode, result.stdout) == (1, "")
    for expected in (
        "StatefulSet/db",
        'spec.serviceName: "db" -> "other"',
        "postrender recreate --release",
        'spec.storageClassName: "slow" -> "fast"',
        "--strategy=PersistentVolumeClaim/data=hold",
    ):
        assert expected in result.stderr
    assert "PersistentVolumeClaim/data=recreate" not in result.stderr


@pytest.mark.parametrize("strategy", ["rename", "recreate"])
@pytest.mark.parametrize(
    "precious", [claim(), obj("v1", "PersistentVolume", "v"), obj("v1", "Namespace", "demo"), crd("example.com", "A")]
)
def test_what_holds_data_is_never_renamed_or_recreated(precious, strategy):
    flag = f"--strategy={precious['kind']}/{precious['metadata']['name']}={strategy}"
    result = postrender([precious], flag, "--always-rename")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"is never {strategy}d" in result.stderr


def test_a_statefulset_with_claims_is_never_renamed():
    result = postrender([statefulset(labels=NEW_LABELS, annotations=asking("rename"))], previous=[statefulset()])
    assert result.returncode == 1
    assert "empty volumes" in result.stderr


def test_a_custom_resource_is_checked_on_the_fields_that_the_config_names():
    def database(**spec):
        return obj("example.com/v1", "Database", "db", spec={"engine": "a", "size": 1} | spec)

    config = {"immutable": [{"kind": "Database", "fields": ["/spec/engine"], "strategy": "rename"}]}
    assert outcome(database(), database(engine="b")) is None
    assert outcome(database(), database(size=2), config=config) is None
    renamed = rendered([database(engine="b")], previous=[database()], config=config)
    assert names(rendered([database(engine="b")], previous=renamed)) == names(renamed) != ["db"]


def test_references_to_a_secret_follow_it():
    def referrers(name):
        ref = {"name": name}
        volumes = [
            {"secret": {"secretName": name}},
            {"csi": {"nodePublishSecretRef": ref}},
            {"rbd": {"secretRef": ref}},
        ]
        volumes += [{"azureFile": {"secretName": name}}, {"projected": {"sources": [{"secret": ref}]}}]
        pod = reading_secret(name) | {"volumes": volumes, "imagePullSecrets": [ref]}
        listeners = [{"tls": {"certificateRefs": [ref, {"name": "login", "namespace": "other"}]}}]
        return [
            obj("batch/v1", "CronJob", "c", spec={"jobTemplate": {"spec": {"template": {"spec": pod}}}}),
            obj("v1", "ServiceAccount", "login", secrets=[ref], imagePullSecrets=[ref]),
            obj("networking.k8s.io/v1", "Ingress", "i", spec={"tls": [{"secretName": name}]}),
            obj("gateway.networking.k8s.io/v1", "Gateway", "g", spec={"listeners": listeners}),
            obj(f"{RBAC}/v1", "Role", "r", rules=[{"resources": ["secrets"], "resourceNames": [name]}]),
            obj(f"{RBAC}/v1", "Role", "other", rules=[{"resources": ["configmaps"], "resourceNames": ["login"]}]),
            obj("example.com/v1", "Worker", "w", spec={"tlsSecret": name}),
        ]

    config = {"references": [{"kind": "Worker", "path": "/spec/tlsSecret", "to": "Secret"}]}
    new = [*referrers("login"), secret(data={"p": "2"}, immutable=True)]
    *result, renamed = rendered(
        new, "-ndemo", "--strategy=Secret/login=rename", previous=[secret(immutable=True)], config=config
    )
    assert result == referrers(renamed["metadata"]["name"]) != referrers("login")


def test_an_rbac_rule_for_several_kinds_gains_the_new_name():
    role = obj(
        f"{RBAC}/v1", "Role", "r", rules=[{"resources": ["configmaps", "secrets"], "resourceNames": ["settings"]}]
    )
    renamed, role = rendered([frozen("2"), role], previous=[frozen("1")])
    assert role["rules"][0]["resourceNames"] == ["settings", renamed["metadata"]["name"]]


def test_autoscalers_follow_their_own_target_only():
    def scalers(name):
        return [
            obj("autoscaling/v2", "HorizontalPodAutoscaler", "a", spec={"scaleTargetRef": target("Deployment", name)}),
            obj(
                "autoscaling/v2", "HorizontalPodAutoscaler", "b", spec={"scaleTargetRef": target("StatefulSet", "web")}
            ),
            obj("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "v", spec={"targetRef": target("Deployment", name)}),
            obj("keda.sh/v1alpha1", "ScaledObject", "k", spec={"scaleTargetRef": {"name": name}}),
        ]

    def target(kind, name):
        return {"kind": kind, "name": name}

    web, *result = rendered([workload(labels=NEW_LABELS), *scalers("web")], previous=[workload(replicas=0)])
    assert result == scalers(web["metadata"]["name"]) != scalers("web")


def test_a_renamed_configmap_renames_the_job_that_reads_it_once():
    readers = [job(pod=reading()), workload(pod=reading())]
    first = rendered([*readers, frozen("2")], previous=[*readers, frozen("1")])
    assert names(first)[0] != "migrate"
    assert (
        first[0]["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"] == names(first)[2]
    )
    assert list(checksums(first[1])) == ["configmap-settings"]
    assert rendered([*readers, frozen("2")], previous=first) == first


HARMS = {
    "running": ([workload()], [workload(labels=NEW_LABELS)], "it is down until"),
    "lookup": ([secret(immutable=True)], [secret(data={"p": "2"}, immutable=True)], "`lookup`"),
    "kept": ([binding(annotations={"helm.sh/resource-policy": "keep"})], [binding("edit")], "stays in force"),
    "field": ([frozen("1")], [frozen("2"), obj("x/v1", "W", "w", spec={"configMapName": "settings"})], "configMapName"),
    "argument": ([frozen("1")], [frozen("2"), job_with(args=["--configmap=demo/settings"])], "args[0] of Job/migrate"),
}


@pytest.mark.parametrize(("old", "new", "harm"), HARMS.values(), ids=HARMS)
def test_a_harmful_rename_happens_only_if_a_strategy_asks_for_it(old, new, harm):
    stopped = postrender(new, previous=old)
    assert (stopped.returncode, stopped.stdout) == (1, "")
    assert harm in stopped.stderr
    (way,) = (way for way in ways_in(stopped.stderr) if way.endswith("=rename"))
    asked = ok(postrender(new, way, previous=old))
    assert harm in asked.stderr
    assert names(load(asked.stdout))[0] != names(old)[0]


def test_a_renamed_job_says_that_a_rollback_runs_the_old_one():
    assert "a rollback runs the old Job again" in ok(postrender([job(pod=NEW_IMAGE)], previous=[job()])).stderr


def test_a_name_that_is_merely_shared_raises_no_doubt():
    bystanders = [workload(name="settings"), service("settings")]
    assert "seems" not in ok(postrender([frozen("2"), *bystanders], previous=[frozen("1")])).stderr


def test_a_later_hook_follows_a_rename_and_an_earlier_one_blocks_it():
    renamed, later = rendered(
        [frozen("2"), job(pod=reading(), annotations=hook("post-upgrade"))], previous=[frozen("1")]
    )
    assert later == job(pod=reading(renamed["metadata"]["name"]), annotations=hook("post-upgrade"))
    early = job(pod=reading(), annotations=hook("pre-upgrade"))
    result = postrender([frozen("2"), early], previous=[frozen("1")])
    assert (result.returncode, result.stdout) == (1, "")
    assert "the hook Job/migrate refers to it" in result.stderr
    own_copy = configmap(annotations=hook("pre-upgrade"))
    assert rendered([frozen("2"), own_copy, early], previous=[frozen("1")])[1:] == [own_copy, early]


def test_deployed_documents_with_unchanged_text_are_not_parsed(monkeypatch):
    stored = "---\n# Source: c/a.yaml\napiVersion: v1\nkind: Service\nmetadata:\n  name: web\nspec: {}\n"
    annotation = "  annotations:\n    postrenderer.helm.sh/postrender-filename: 'c/a.yaml'\n"
    new = Stream(stored.replace("---\n# Source: c/a.yaml\n", "").replace("spec:", annotation + "spec:"))
    monkeypatch.setattr(Document, "original", lambda _: pytest.fail("it was parsed"))
    (web,) = new.select({"Service"})
    assert RevisionIndex(Stream(stored), new, "demo").find(web) is web


def test_held_config_rolls_nothing():
    def chart(value):
        readers = [workload(pod=reading()), job(pod=reading(), annotations={"postrender/checksum": "true"})]
        return [*readers, frozen(value, annotations=asking("hold"))]

    deployed = rendered(chart("1"))
    *readers, config = rendered(chart("2"), previous=deployed)
    assert (readers, config["data"]) == (deployed[:2], deployed[2]["data"])


def test_a_statefulset_that_had_claims_is_not_renamed_as_it_drops_them():
    new = statefulset(volumeClaimTemplates=[], annotations=asking("rename"))
    assert "empty volumes" in postrender([new], previous=[statefulset()]).stderr
    assert outcome(statefulset(), new) == "block"
