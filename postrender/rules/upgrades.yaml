# How Helm's requests fare on the API server. A config file cannot add to these tables.

# The groups for which Helm sends a strategic merge patch. For any other it sends a JSON merge patch.
builtInGroups:
  - ""
  - admissionregistration.k8s.io
  - apiextensions.k8s.io
  - apps
  - autoscaling
  - batch
  - certificates.k8s.io
  - coordination.k8s.io
  - discovery.k8s.io
  - extensions
  - flowcontrol.apiserver.k8s.io
  - networking.k8s.io
  - node.k8s.io
  - policy
  - rbac.authorization.k8s.io
  - resource.k8s.io
  - scheduling.k8s.io
  - storage.k8s.io

# Lists that such a patch merges item by item, by `key` or `parent/key`, with the field that identifies an item.
mergeKeys:
  containers: name
  initContainers: name
  containers/ports: containerPort
  initContainers/ports: containerPort
  env: name
  volumeMounts: mountPath
  volumeDevices: devicePath
  volumes: name
  spec/imagePullSecrets: name
  spec/ports: port
  hostAliases: ip
  resourceClaims: name
  schedulingGates: name
  topologySpreadConstraints: topologyKey
  ownerReferences: uid
  secrets: name
  webhooks: name
  matchConditions: name

# Of these lists, the ones in which the server allows a key to repeat. The last item wins, and lists in items add up.
repeatable: [env, imagePullSecrets, secrets, hostAliases]

# The fields of which a map may have only one, by the key of the map or of its list.
exclusiveFields:
  env: [value, valueFrom]
  valueFrom: [configMapKeyRef, secretKeyRef, fieldRef, resourceFieldRef, fileKeyRef]
  volumeMounts: [subPath, subPathExpr]
  livenessProbe: &handlers [exec, httpGet, tcpSocket, grpc, sleep]
  readinessProbe: *handlers
  startupProbe: *handlers
  postStart: *handlers
  preStop: *handlers
  volumes: [
    awsElasticBlockStore, azureDisk, azureFile, cephfs, cinder, configMap, csi, downwardAPI, emptyDir, ephemeral, fc,
    flexVolume, gcePersistentDisk, gitRepo, glusterfs, hostPath, image, iscsi, nfs, persistentVolumeClaim,
    portworxVolume, projected, rbd, secret, vsphereVolume,
  ]
  resourceClaims: [resourceClaimName, resourceClaimTemplateName]
  spec: [minAvailable, maxUnavailable]
  defaultBackend: [service, resource]
  port: [name, number]
  clientConfig: [url, service]

# When one of these maps changes, the patch clears the keys that the chart does not give.
retainKeys: [strategy, volumes, resourceClaims]

# Edits to the manifest, made only if the server refuses the object as the chart has it.
mends:
  - &claim
    group: ""
    kind: PersistentVolumeClaim
    when: {/spec/storageClassName: null}
    field: /spec/storageClassName
    action: keep-live
    message: the chart names no class, so the claim keeps the one that it has
  - <<: *claim
    when: {}
    unless: {/spec/volumeName: "*"}
    field: /spec/volumeName
    message: the chart names no volume, so the claim keeps the one that it has
  - <<: *claim
    when: {/spec/volumeName: ""}
    field: /spec/volumeName
    message: the chart names no volume, so the claim keeps the one that it has
  - <<: *claim
    when: {}
    field: /spec/resources/requests/storage
    action: keep-larger
    message: a claim cannot shrink, so it keeps its size
  - group: rbac.authorization.k8s.io
    kind: ClusterRole
    when: {/aggregationRule: "*"}
    field: /rules
    action: drop
    message: the rules of an aggregated role are left to its controller
  - group: storage.k8s.io
    kind: StorageClass
    when: {/parameters: {}}
    field: /parameters
    action: drop
    message: the server takes an empty map for a change, so it is left out

# The server fills in `field`, and then refuses it beside the new type. Helm cannot remove a field that it never set.
livePatches:
  - group: apps
    kind: Deployment
    when: {/spec/strategy/type: Recreate, /spec/strategy/rollingUpdate: null}
    field: /spec/strategy/rollingUpdate
    patch: {spec: {strategy: {type: Recreate, rollingUpdate: null}}}
  - group: apps
    kind: StatefulSet
    when: {/spec/updateStrategy/type: OnDelete, /spec/updateStrategy/rollingUpdate: null}
    field: /spec/updateStrategy/rollingUpdate
    patch: {spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}}

# The objects that hold data, and what is lost when Helm deletes one. `if` is what else must exist for that.
losses:
  - {group: "", kind: PersistentVolumeClaim, unless: {/status/phase: Pending}, message: its data would be lost}
  - group: ""
    kind: PersistentVolume
    when: {/spec/persistentVolumeReclaimPolicy: [Delete, Recycle]}
    message: its data would be lost, as its reclaim policy is not Retain
  - {group: "", kind: Namespace, message: everything in it would be deleted too}
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    if: objects
    message: every object of its kind would be deleted too
  - group: apps
    kind: StatefulSet
    when: {/spec/persistentVolumeClaimRetentionPolicy/whenDeleted: Delete, /spec/volumeClaimTemplates/*: "*"}
    if: claims
    message: its claims would be deleted too

# Objects that act by merely existing, so an old one that Helm keeps after a rename does harm.
inForce:
  - {group: rbac.authorization.k8s.io, kind: RoleBinding}
  - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding}
  - {group: "", kind: ResourceQuota}
  - {group: discovery.k8s.io, kind: EndpointSlice}

# The order in which Helm creates and updates objects.
installOrder: [
  PriorityClass, Namespace, NetworkPolicy, ResourceQuota, LimitRange, PodSecurityPolicy, PodDisruptionBudget,
  ServiceAccount, Secret, ConfigMap, StorageClass, PersistentVolume, PersistentVolumeClaim, CustomResourceDefinition,
  ClusterRole, ClusterRoleBinding, Role, RoleBinding, Service, DaemonSet, Pod, ReplicationController, ReplicaSet,
  Deployment, HorizontalPodAutoscaler, StatefulSet, Job, CronJob, IngressClass, Ingress, APIService,
]
installOrderAddedByHelm4: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]

# The objects that can resolve a refusal, if the upgrade creates or changes one first. `of` names the reasons in
# kube/errors.py. With no `kinds`, any kind counts. `link` is how the object must relate to the refused one.
resolvers:
  # It defines the refused object's group.
  - {of: [NO_SUCH_KIND, INVALID, MALFORMED], kinds: [CustomResourceDefinition, APIService], link: its-definition}
  # It does not exist yet, and the server's message names it.
  - {of: [NOT_FOUND], kinds: [Namespace, Role, ClusterRole], link: missing}
  - {of: [LACKS_DEPENDENCY], link: missing}
  # It is of the same kind, and gives up the port, the address or the share of a quota.
  - {of: [TAKEN, OVER_QUOTA], link: holds-what-it-needs}
  - {of: [OVER_QUOTA, ADMISSION_DENIED], kinds: [ResourceQuota, LimitRange], link: same-namespace}
  - {of: [ADMISSION_DENIED, POLICY_DENIED, WEBHOOK_DENIED], kinds: [Namespace], link: its-namespace}
  # The refused object names it at `path`.
  - {of: [ADMISSION_DENIED], kinds: [StorageClass], link: its-class, path: /spec/storageClassName}
  # The server's message names it, or names what it has at `path`.
  - {of: [POLICY_DENIED, WEBHOOK_DENIED], link: named}
  - {of: [WEBHOOK_DENIED], kinds: [ValidatingWebhookConfiguration], link: named, path: /webhooks/*/name}
  # The denying policy reads it.
  - {of: [POLICY_DENIED], link: parameter}
  # It may change any object before the checks.
  - of: [INVALID, ADMISSION_DENIED, POLICY_DENIED, WEBHOOK_DENIED]
    kinds: [MutatingWebhookConfiguration, MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding]
    link: any

# The values that only one object can have at a time.
allocated:
  Service: [/spec/clusterIP, /spec/ports/*/nodePort, /spec/healthCheckNodePort]

# The words by which a command names a kind, besides the kind's own name and plural.
shortNames:
  cm: ConfigMap
  deploy: Deployment
  ds: DaemonSet
  job-we: Job  # k8s-wait-for
  job-wr: Job
  po: Pod
  rs: ReplicaSet
  sts: StatefulSet
  svc: Service

# How a recreated workload takes its pods back. Under `pauseFields` its controller starts no rollout.
# A DaemonSet needs no entry: it knows its current pods by a generation number, which the new one inherits.
handovers:
  - {group: apps, kind: Deployment, pauseFields: {/spec/paused: true}, throughReplicaSets: true}
  - {group: apps, kind: StatefulSet, pauseFields: {/spec/updateStrategy: {type: OnDelete}}, namesRevisions: true}

# The kinds in apps/v1 that adopt any pod which matches their selector and has no owner.
adopters: [DaemonSet, ReplicaSet]

# What else selects pods, and so has to be served or named when their labels change.
podSelectors:
  - {apiVersion: v1, kind: Service, paths: [/spec/selector], carriesTraffic: true}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, paths: [/spec/selector]}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    carriesTraffic: true
    paths: [/spec/podSelector, /spec/ingress/*/from/*/podSelector, /spec/egress/*/to/*/podSelector]
  - &affinity
    apiVersion: apps/v1
    kind: Deployment
    paths: [/spec/template/spec/affinity/*/requiredDuringSchedulingIgnoredDuringExecution/*/labelSelector]
  - {<<: *affinity, kind: StatefulSet}
  - {<<: *affinity, kind: DaemonSet}
