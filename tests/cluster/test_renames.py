"""Upgrades that change immutable fields."""

import pytest
from support.commands import eventually, load, ok, run
from support.objects import (
    RBAC,
    asking,
    binding,
    claim_template,
    configmap,
    crd,
    hook,
    job,
    never_ready,
    obj,
    pod_spec,
    reading,
    service,
    statefulset,
    workload,
)
from support.ways import blocked, follow, ways_in


@pytest.mark.both_helms
def test_a_changed_role_ref_goes_through_right_after_plain_helm_failed(release):
    ok(release.upgrade_demo("role=view", plain=True))
    uid = release.uid(f"namespace/{release.namespace}")
    assert "cannot change roleRef" in release.upgrade_demo("role=edit", plain=True).stderr
    result = ok(release.upgrade_demo("role=edit"))
    ((name, role),) = release.roles().items()
    assert (name[:6], role) == ("login-", "edit")
    assert result.stderr.count(f"renamed to {name}") == 1
    assert release.uid(f"namespace/{release.namespace}") == uid


@pytest.mark.both_helms
def test_two_renames_in_a_row_and_a_rollback_to_each_earlier_revision(release):
    states = []
    for role in ("view", "edit", "admin"):
        ok(release.upgrade([binding(role)]))
        states.append(release.roles())
    assert [list(state.values()) for state in states] == [["view"], ["edit"], ["admin"]]
    for revision in (2, 1, 3):
        ok(release.helm("rollback", "rel", revision))
        assert release.roles() == states[revision - 1]
    ok(release.upgrade([binding("admin", subjects=["bob"])]))
    assert release.roles() == states[2]


def test_a_retry_after_a_timeout_keeps_the_new_name_and_orphans_nothing(release):
    ok(release.upgrade([workload()]))
    new = [workload(pod=never_ready(), labels={"app": "new"})]
    assert release.upgrade(new, "--wait", "--timeout=2s", args=["--strategy=Deployment/web=rename"]).returncode
    (name,) = release.names("deployments")
    assert name != "web"
    assert "left" not in ok(release.upgrade(new)).stderr
    assert release.names("deployments") == [name] == [release.manifest()[0]["metadata"]["name"]]


def test_what_a_failed_revision_left_is_reported_with_a_command_that_deletes_it(release):
    ok(release.upgrade([workload()]))
    new = workload(pod=never_ready(), labels={"app": "new"}, annotations=asking("rename"))
    assert release.upgrade([new], "--wait", "--timeout=2s").returncode
    notices = ok(release.upgrade([workload()])).stderr
    assert len(release.names("deployments")) == 2
    ok(run("sh", "-c", next(line.strip("> ") for line in notices.splitlines() if "> kubectl" in line)))
    assert release.names("deployments") == ["web"]


def test_an_object_that_only_a_failed_install_holds_is_compared_too(release):
    assert release.upgrade([workload(pod=never_ready()), binding()], "--wait", "--timeout=2s", plain=True).returncode
    ok(release.upgrade([workload(), binding("edit")]))
    assert list(release.roles().values()) == ["edit"]


def test_an_object_that_was_deleted_by_hand_is_not_blocked(release):
    ok(release.upgrade([service()]))
    assert "Service/web" in release.upgrade([service(clusterIP="None")]).stderr
    assert release.revisions() == 1
    ok(release.kubectl("delete", "service/web"))
    ok(release.upgrade([service(clusterIP="None")]))
    assert release.get("service/web")["spec"]["clusterIP"] == "None"


def test_the_server_spares_what_the_table_would_not(release):
    ok(release.upgrade([job(suspend=True)]))
    ok(release.upgrade([job(pod=pod_spec(nodeSelector={"disk": "ssd"}), suspend=True)]))
    assert release.names("jobs") == ["migrate"]


def test_an_object_that_is_invalid_in_itself_is_left_to_helm(release):
    ok(release.upgrade([workload()]))
    invalid = workload()
    invalid["spec"]["selector"]["matchLabels"] = {"app": "matches-no-pod"}
    result = release.upgrade([invalid])
    assert "invalid in itself" in result.stderr
    assert (result.returncode, release.names("deployments")) == (1, ["web"])


def test_claim_labels_are_held(release):
    ok(release.upgrade([statefulset([claim_template(labels={"chart": "1"})])]))
    uid = release.uid("statefulset/db")
    assert "hold" in ok(release.upgrade([statefulset([claim_template(labels={"chart": "2"})], replicas=2)])).stderr
    assert (release.uid("statefulset/db"), release.get("statefulset/db")["spec"]["replicas"]) == (uid, 2)


@pytest.mark.both_helms
def test_a_job_with_a_folded_script_does_not_run_again(release):
    chart = """
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec:
      containers:
      - name: main
        image: app:1
        args:
        - >
          migrate
            --all
          done
      restartPolicy: Never
"""
    for _ in range(2):
        ok(release.upgrade(chart))
        assert release.names("jobs") == ["migrate"]


@pytest.mark.both_helms
def test_a_rename_that_would_break_a_hook_is_blocked(release):
    def chart(value):
        return [configmap(data={"a": value}, immutable=True), job(pod=reading(), annotations=hook("pre-upgrade"))]

    ok(release.upgrade(chart("1")))
    assert "the hook Job/migrate refers to it" in release.upgrade(chart("2")).stderr
    assert release.revisions() == 1


def test_the_server_judges_a_custom_resource_once_it_has_a_strategy(release):
    engine = {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    schema = {"type": "object", "properties": {"engine": engine, "size": {"type": "integer"}}}
    release.cluster.apply(crd("example.com", "Database", schema))
    names = []
    for spec in ({"engine": "a", "size": 1}, {"engine": "a", "size": 2}, {"engine": "b", "size": 2}):
        ok(release.upgrade([obj("example.com/v1", "Database", "db", asking("rename"), spec=spec)]))
        names += release.names("databases")
    assert names[0] == names[1] != names[2]


def test_what_would_undo_renames_is_refused_under_a_real_upgrade(release):
    ok(release.upgrade([binding()]))
    result = release.upgrade([binding()], args=["--offline"])
    assert (result.returncode, release.revisions()) == (1, 1)
    assert "postrender: error: --" in result.stderr
    ok(release.upgrade([binding()], "--dry-run", args=["--offline"]))


@pytest.mark.both_helms
def test_helm_diffs_command_sees_the_rename_and_a_plain_template_does_not(release):
    ok(release.upgrade([binding()]))
    release.write([binding("edit")])
    command = ("helm", "template", "rel", release.chart, "--post-renderer", "postrender")
    env = {"HELM_NAMESPACE": release.namespace}
    assert load(ok(run(*command, "--is-upgrade", env=env)).stdout)[0]["metadata"]["name"] != "access"
    assert load(ok(run(*command, env=env)).stdout)[0]["metadata"]["name"] == "access"


def test_a_binding_to_a_role_that_the_upgrade_creates_is_renamed_for_a_namespace_admin(release):
    def chart(name):
        rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
        access = binding(name)
        access["roleRef"]["kind"] = "Role"
        return [obj(f"{RBAC}/v1", "Role", name, rules=rules), access]

    resources = "--resource=secrets,configmaps,roles,rolebindings"
    ok(release.kubectl("create", "role", "ci", "--verb=get,list,create,update,patch,delete", resources))
    ok(release.kubectl("create", "rolebinding", "ci", "--role=ci", "--user=ci"))
    ok(release.upgrade(chart("one"), "--kube-as-user=ci"))
    ok(release.upgrade(chart("two"), "--kube-as-user=ci"))
    assert sorted(release.roles().values()) == ["ci", "two"]


def test_a_pod_that_needs_a_class_which_the_upgrade_creates_is_renamed(release):
    ok(release.upgrade([obj("v1", "Pod", "p", spec=pod_spec())]))
    priority = obj("scheduling.k8s.io/v1", "PriorityClass", release.namespace, value=5)
    pod = obj("v1", "Pod", "p", asking("rename"), spec=pod_spec(priorityClassName=release.namespace))
    assert "renamed to p-" in ok(release.postrender("plan", [priority, pod])).stdout


@pytest.mark.both_helms
def test_a_refusal_for_another_field_is_not_blamed_on_a_harmless_suspect(release):
    ok(release.upgrade([statefulset()]))
    new = statefulset(podManagementPolicy="OrderedReady", updateStrategy={"type": "OnDelete"})
    notices = release.postrender("plan", [new], "--quiet").stdout
    assert "spec.updateStrategy" in notices
    assert "podManagementPolicy" not in notices


def test_a_rename_under_cleanup_on_fail_needs_a_strategy(release):
    ok(release.upgrade([binding()]))
    notices = blocked(release, [binding("edit")], "--cleanup-on-fail")
    assert ways_in(notices)[0] == "--cleanup-on-fail=false"
    asked = follow(release, "--strategy=RoleBinding/access=rename", [binding("edit")], "--cleanup-on-fail")
    assert "--cleanup-on-fail deletes" in asked.stderr
    follow(release, ways_in(notices)[0], [binding("admin")], "--cleanup-on-fail")
    assert list(release.roles().values()) == ["admin"]


def test_a_job_is_not_renamed_while_it_runs(release):
    ok(release.upgrade([job(pod=never_ready())]))
    eventually(lambda: [pod["status"]["phase"] for pod in release.pods()] == ["Running"])
    assert "migrate is still running" in blocked(release, [job()])
    follow(release, "--strategy=Job/migrate=rename", [job()])
    eventually(lambda: all(each["status"].get("succeeded") for each in release.get("jobs")))
    assert "renamed to migrate-" in ok(release.upgrade([job(pod=pod_spec(hostname="third"))])).stderr


def test_a_workload_is_renamed_by_default_only_while_it_has_no_pods(release):
    ok(release.upgrade([workload()]))
    new = [workload(labels={"app": "new"})]
    ways = ways_in(blocked(release, new))
    assert (ways[0], ways[-1]) == ("--recreate", "--strategy=Deployment/web=rename")
    release.patch("deployment/web", {"spec": {"replicas": 0}})
    assert "renamed to web-" in ok(release.upgrade(new)).stderr
