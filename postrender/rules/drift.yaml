# What `verify` counts as drift. A config file cannot add to these tables.

# Fields that a controller sets, whatever the manifest has. With `ifEmpty`, only where the manifest's value is empty.
setByControllers:
  - {group: admissionregistration.k8s.io, fields: [/webhooks/*/clientConfig/caBundle]}
  - {group: apiextensions.k8s.io, kind: CustomResourceDefinition, fields: [/spec/conversion/webhook/clientConfig/caBundle]}
  - {group: apiregistration.k8s.io, kind: APIService, fields: [/spec/caBundle]}
  - {group: rbac.authorization.k8s.io, kind: ClusterRole, when: {/aggregationRule: "*"}, fields: [/rules]}
  - {group: coordination.k8s.io, kind: Lease, fields: [/spec]}
  - {group: "", kind: Secret, fields: [/data, /stringData], ifEmpty: true}
  # Istio registers its webhook with `Ignore`, and sets `Fail` once it answers.
  - group: admissionregistration.k8s.io
    when: {/webhooks/*/name: [validation.istio.io, rev.validation.istio.io]}
    fields: [/webhooks/*/failurePolicy]

# Objects that Kubernetes deletes by itself.
expiring:
  - {group: batch, kind: Job, when: {/spec/ttlSecondsAfterFinished: "*"}}

# Lists in which an added item is drift too. They are compared as sets of what `describedBy` gives for each item.
closedLists:
  - &subjects
    group: rbac.authorization.k8s.io
    kind: RoleBinding
    field: /subjects
    item: subject
    describedBy: [kind, namespace, name]
  - {<<: *subjects, kind: ClusterRoleBinding}

# Workloads whose controller waits for a pod of an older revision to become ready, and so never replaces a broken one.
waitsForOldPods:
  - {group: [apps, apps.kruise.io], kind: StatefulSet}
