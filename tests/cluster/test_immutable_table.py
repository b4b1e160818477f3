"""With no server, the table refuses what the real server refuses, also in the corners of its validation."""

import json
from contextlib import closing

from support.commands import findings
from support.objects import claim, claim_template, container, job, obj, pod_spec

APPARMOR = "container.apparmor.security.beta.kubernetes.io/main"
OLD_CLASS = "volume.beta.kubernetes.io/storage-class"


def pod(**annotations):
    return obj("v1", "Pod", "p", annotations, spec=pod_spec())


def claim_of_class(name, **spec):
    return obj("v1", "PersistentVolumeClaim", "c", name and {OLD_CLASS: name}, spec=claim(**spec)["spec"])


def volume(attributes=None, **spec):
    source = {"driver": "example.com", "volumeHandle": "a", "volumeAttributes": attributes}
    spec |= {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": source}
    return obj("v1", "PersistentVolume", "v", spec=spec)


def job_with(**fields):
    return job(pod=pod_spec(container(), **fields))


def job_with_volume(**source):
    return job_with(volumes=[{"name": "v", **source}])


def ephemeral(**spec):
    return job_with_volume(ephemeral={"volumeClaimTemplate": {"spec": claim_template()["spec"] | spec}})


def requesting(**requests):
    return {"resources": {"requests": {"storage": "1Gi"} | requests}}


UPDATES = {
    "apparmor-added": (pod(), pod(**{APPARMOR: "unconfined"})),
    "apparmor-changed": (pod(**{APPARMOR: "runtime/default"}), pod(**{APPARMOR: "unconfined"})),
    "other-annotation": (pod(), pod(team="ops")),
    "class-annotation-added": (claim_of_class(None), claim_of_class("a")),
    "class-annotation-changed": (claim_of_class("a"), claim_of_class("b")),
    "class-annotation-removed": (claim_of_class("a"), claim_of_class(None)),
    "class-annotation-moved": (claim_of_class("a"), claim_of_class(None, storageClassName="a")),
    "no-class-grown": (claim(storageClassName=""), claim(storageClassName="", **requesting(storage="2Gi"))),
    "other-request": (claim(), claim(**requesting(iops="5"))),
    "attributes-class-added": (volume(), volume(volumeAttributesClassName="a")),
    "attributes-class-removed": (volume(volumeAttributesClassName="a"), volume()),
    "empty-attribute": (volume({"a": "1"}), volume({"a": "1", "b": ""})),
    "empty-source": (job_with_volume(emptyDir={}), job_with_volume(downwardAPI={})),
    "default-source": (job_with_volume(emptyDir={}), job_with_volume()),
    "empty-class": (ephemeral(), ephemeral(storageClassName="")),
    "empty-selector": (ephemeral(), ephemeral(selector={})),
    "read-only": (job_with_volume(csi={"driver": "a.b"}), job_with_volume(csi={"driver": "a.b", "readOnly": False})),
    "empty-option": tuple(job_with(dnsConfig={"options": [{"name": "a"} | more]}) for more in ({}, {"value": ""})),
}


def test_the_table_agrees_with_the_server(release):
    def named(manifest, name):
        return manifest | {"metadata": manifest["metadata"] | {"name": f"{release.namespace}-{name}"}}

    def is_refused(manifest, query=""):
        plural = manifest["kind"].lower() + "s"
        base = "/apis/batch/v1" if plural == "jobs" else "/api/v1"
        scope = "" if plural == "persistentvolumes" else f"/namespaces/{release.namespace}"
        path = f"{base}{scope}/{plural}/{manifest['metadata']['name']}?fieldManager=helm{query}"
        headers = release.cluster.headers | {"Content-Type": "application/apply-patch+yaml"}
        with closing(release.cluster.connect()) as connection:
            connection.request("PATCH", path, json.dumps(manifest), headers)
            return connection.getresponse().status >= 300

    old, new = ([named(pair[side], name) for name, pair in UPDATES.items()] for side in (0, 1))
    assert not any(map(is_refused, old))
    by_server = {each["metadata"]["name"] for each in new if is_refused(each, "&dryRun=All")}
    by_table = {each["object"]["name"] for each in findings(new, previous=old) if each["type"] in ("block", "rename")}
    assert by_table == by_server
    assert 0 < len(by_server) < len(UPDATES)
