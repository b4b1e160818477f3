"""Which scripts of a hook count as deleting the StatefulSet `app`."""

import pytest
from support.objects import configmap, container, job, pod_spec, workload

from postrender.helm.hooks import deletes
from postrender.manifest.resource import Resource

TARGET = workload("StatefulSet", "app")
TARGET["metadata"]["labels"] = {"name": "app", "tier": "db"}
SCRIPTS = {
    "kubectl delete sts app --cascade=orphan": True,
    "kubectl -n prod delete statefulsets.apps/app": True,
    "kubectl delete statefulset \\\n  --cascade=orphan app": True,
    "kubectl delete sts $NAME": True,
    "kubectl delete sts -l tier=db": True,
    "kubectl delete sts -ltier=db,name=app": True,
    "kubectl delete sts --selector='tier==db'": True,
    'kubectl delete sts --selector "$LABELS"': True,
    "kubectl delete sts --all": True,
    "kubectl get sts -l tier=db -o name | xargs kubectl delete": True,
    "for each in $(kubectl get sts -l tier=db -o name); do kubectl delete $each; done": True,
    "for name in app other; do kubectl delete sts $name; done": True,
    "curl -X DELETE https://kubernetes/apis/apps/v1/namespaces/prod/statefulsets/app": True,
    "name = 'app'\napi.delete_namespaced_stateful_set(name, namespace)": True,
    "kubectl delete sts app-redis": False,
    "kubectl delete sts my-app": False,
    "kubectl delete sts $OTHER": False,
    "kubectl delete sts -l tier=cache": False,
    "kubectl delete deployment app": False,
    "kubectl get sts app && kubectl delete sts other": False,
    "kubectl get sts app; kubectl delete pod app-0": False,
    "kubectl delete sts other | wc -l": False,
    "kubectl delete sts other --all-namespaces": False,
    "kubectl scale sts app --replicas=0": False,
}


def deleted_by(*command, config_maps=(), **pod):
    variables = [{"name": "NAME", "value": "app"}, {"name": "OTHER", "value": "other"}]
    hook = job("app", pod_spec(container(command=list(command), env=variables), serviceAccountName="app", **pod))
    return deletes(Resource(hook), Resource(TARGET), list(map(Resource, config_maps)))


@pytest.mark.parametrize("shell", [["sh", "-c"], ["bash", "-lc"], ["bash", "-l", "-c"]], ids=" ".join)
@pytest.mark.parametrize(("script", "expected"), SCRIPTS.items())
def test_a_script_must_name_or_select_the_object(shell, script, expected):
    assert deleted_by(*shell, script) is expected


def test_a_script_in_a_configmap_counts_if_the_hook_mounts_it():
    scripts = [configmap("scripts", {"run.sh": "kubectl delete sts app"})]
    assert deleted_by("/scripts/run.sh", config_maps=scripts, volumes=[{"name": "s", "configMap": {"name": "scripts"}}])
    assert not deleted_by("/scripts/run.sh", config_maps=scripts)
