"""How the API server merges and stores the fields of a manifest. A config file cannot add to these tables.

An entry names a field as `key`, `parent/key` or `parent/*`.
"""

# fmt: off
# The groups for which Helm sends a strategic merge patch. For any other it sends a JSON merge patch.
BUILT_IN_GROUPS = frozenset({
    "", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apps", "autoscaling", "batch", "certificates.k8s.io",
    "coordination.k8s.io", "discovery.k8s.io", "extensions", "flowcontrol.apiserver.k8s.io", "networking.k8s.io",
    "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io",
})

# Lists that such a patch merges item by item, by `key` or `parent/key`, with the field that identifies an item.
MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "containers/ports": "containerPort",
    "initContainers/ports": "containerPort",
    "env": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "volumes": "name",
    "spec/imagePullSecrets": "name",
    "spec/ports": "port",
    "hostAliases": "ip",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
    "ownerReferences": "uid",
    "secrets": "name",
    "webhooks": "name",
    "matchConditions": "name",
}

# What identifies an item besides its merge key, with the default.
SECOND_KEYS = {
    "ports": {"protocol": "TCP"},
    "topologySpreadConstraints": {"whenUnsatisfiable": "DoNotSchedule"},
}

# The groups whose objects pass through Go types. There the server drops an empty value, or puts a default in its
# place. A custom resource keeps it.
TYPED_GROUPS = BUILT_IN_GROUPS | {"apiregistration.k8s.io"}

# Of the items with one key, only the last has an effect.
LAST_WINS = frozenset({"env"})

# Lists of strings to which others may add. Any other list of strings is one value.
STRING_SETS = frozenset({"finalizers"})

# Fields whose empty value (false, 0, "" or {}) means something else than no value, so the server keeps it.
KEPT_WHEN_EMPTY = frozenset({
    "annotations/*", "labels/*", "matchLabels/*", "nodeSelector/*", "allowPrivilegeEscalation",
    "automountServiceAccountToken", "backoffLimit", "emptyDir", "enableServiceLinks", "fsGroup", "hostUsers",
    "maxSurge", "maxUnavailable", "minAvailable", "namespaceSelector", "partition", "podSelector", "replicas",
    "revisionHistoryLimit", "runAsGroup", "runAsUser", "terminationGracePeriodSeconds", "ttlSecondsAfterFinished",
})

# Fields whose empty value the server drops, but never replaces with a default.
WITHOUT_DEFAULT = frozenset({
    "value", "subPath", "hostPort", "initialDelaySeconds", "minReadySeconds", "priorityClassName",
})

# Quantities, which the server respells: 0.5 becomes 500m.
QUANTITIES = frozenset({
    "limits/*", "requests/*", "hard/*", "capacity/*", "overhead/*", "podFixed/*", "max/*", "min/*", "default/*",
    "defaultRequest/*", "maxLimitRequestRatio/*", "sizeLimit", "divisor", "averageValue", "target/value", "tolerance",
})

# Bytes, from which the server removes line breaks.
BASE64_FIELDS = frozenset({"caBundle"})
# fmt: on
