# Fields that the API server refuses to change. Same format as a config file: see docs/config.md.
# Of a kind's rules, the first one with a changed field gives the default strategy.
# A workload's selector is held where that is possible, and it is renamed by default only if it has no pods.
# `allow` and `defaults` matter only when the table has to decide without a server.
# The suffix of a renamed object is made from its fields here, so a new field would rename objects that users have.
# Fields under /metadata and fields with a `*` step are left out of the suffix: write a new field in one of these forms.
immutable:
  - &selector
    group: apps
    kind: Deployment
    fields: [/spec/selector]
    unless: {/spec/strategy/type: Recreate}
    strategy: rename
    preferRecreate: true
    warning: it is down until its new pods are ready, and if autoscaled it starts small
  # Pods under the Recreate strategy must never overlap, and across a rename they would.
  - {group: apps, kind: Deployment, fields: [/spec/selector], strategy: recreate}
  - <<: *selector
    kind: ReplicaSet
    unless: {}
    warning: it is down until its new pods are ready
  - <<: *selector
    kind: DaemonSet
    unless: {}
    warning: it is down on every node until its new pods are ready

  - group: apps
    kind: StatefulSet
    fields: [/spec/selector, /spec/serviceName, /spec/podManagementPolicy, /spec/volumeClaimTemplates]
    except:
      - /spec/volumeClaimTemplates/*/metadata/labels
      - /spec/volumeClaimTemplates/*/metadata/annotations
    defaults:
      podManagementPolicy: OrderedReady
      apiVersion: v1
      kind: PersistentVolumeClaim
      volumeMode: Filesystem
      storageClassName: null
      selector: null
      phase: Pending
    strategy: recreate
    # Its pods get a label with the name and a hash.
    maxNameLength: 52
  - {group: apps, kind: StatefulSet, fields: [/spec/volumeClaimTemplates], strategy: hold}
  # Mutable on current servers.
  - {group: apps, kind: StatefulSet, fields: [/spec/revisionHistoryLimit], allow: [set, unset, change], strategy: hold}
  - group: [apps, apps.kruise.io]
    kind: StatefulSet
    when: {/spec/volumeClaimTemplates/*: "*"}
    never: [rename]
    reason: under a new name it would start with empty volumes

  - &job
    group: batch
    kind: Job
    fields:
      - /spec/template
      - /spec/selector
      - /spec/completionMode
      - /spec/podFailurePolicy
      - /spec/backoffLimitPerIndex
      - /spec/successPolicy
      - /spec/managedBy
    defaults: &pod-defaults
      completionMode: NonIndexed
      dnsPolicy: ClusterFirst
      schedulerName: default-scheduler
      terminationGracePeriodSeconds: 30
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      protocol: TCP
      defaultMode: 420
      readOnly: false
      hostNetwork: false
      hostPID: false
      hostIPC: false
      stdin: false
      tty: false
      fieldRef/apiVersion: v1
      httpGet/path: /
      scheme: HTTP
      initialDelaySeconds: 0
      timeoutSeconds: 1
      periodSeconds: 10
      successThreshold: 1
      failureThreshold: 3
      # For these, the server tells an empty map from an absent one.
      affinity: null
      nodeAffinity: null
      podAffinity: null
      podAntiAffinity: null
      labelSelector: null
      namespaceSelector: null
      containers/securityContext: null
      initContainers/securityContext: null
      capabilities: null
      seLinuxOptions: null
      windowsOptions: null
      lifecycle: null
      dnsConfig: null
      spec/resources: null
      podFailurePolicy: null
      spec/selector: null
      storageClassName: null
      options/value: null
      volumes/downwardAPI: null
      volumes/projected: null
      csi/fsType: null
      csi/readOnly: null
    strategy: rename
    alwaysRename: true
    replace: whole
    # Its name goes into a label, and with an index into a host name.
    maxNameLength: 57
    warning: it runs again under the new name, and a rollback runs the old Job again
    generated:
      - /spec/selector
      - /spec/template/metadata/labels/controller-uid
      - /spec/template/metadata/labels/batch.kubernetes.io~1controller-uid
  - {<<: *job, fields: [/spec/completions]}
  # The server's default for completions depends on whether parallelism is set.
  - {<<: *job, fields: [/spec/parallelism], when: {/spec/completions: null}, allow: [set, change]}

  - group: ""
    kind: Pod
    fields:
      - /spec
      - /metadata/annotations/container.apparmor.security.beta.kubernetes.io~1*
      - /metadata/annotations/kubernetes.io~1config.mirror
    except: [/spec/containers/*/image, /spec/initContainers/*/image]
    defaults: {<<: *pod-defaults, restartPolicy: Always, enableServiceLinks: true}
    strategy: rename
    replace: whole
    maxNameLength: 63
    warning: it starts again under the new name

  - &binding
    group: rbac.authorization.k8s.io
    kind: RoleBinding
    fields: [/roleRef]
    defaults: {apiGroup: rbac.authorization.k8s.io}
    strategy: rename
    alwaysRename: true
  - {<<: *binding, kind: ClusterRoleBinding}

  - {group: "", kind: ConfigMap, when: {/immutable: true}, fields: [/data, /binaryData], strategy: rename, alwaysRename: true}
  - &frozen {group: "", kind: ConfigMap, fields: [/immutable], defaults: {immutable: false}, allow: [set], strategy: rename}
  - group: ""
    kind: Secret
    when: {/immutable: true}
    fields: [/data]
    strategy: rename
    preferRecreate: true
    alwaysRename: true
  - {<<: *frozen, kind: Secret}
  - group: ""
    kind: Secret
    fields: [/type]
    defaults: {type: Opaque}
    strategy: recreate
    requiredKeys:
      kubernetes.io/tls: [tls.crt, tls.key]
      kubernetes.io/basic-auth: [username, password]
      kubernetes.io/ssh-auth: [ssh-privatekey]
      kubernetes.io/dockercfg: [.dockercfg]
      kubernetes.io/dockerconfigjson: [.dockerconfigjson]

  - &service
    group: ""
    kind: Service
    fields: [/spec/clusterIP, /spec/clusterIPs/0]
    unless: {/spec/type: ExternalName}
    allow: [unset]
    strategy: recreate
    replace: whole
    maxNameLength: 63
    warning: it is missing for a moment, and keeps its address and node ports only where its new form allows
  # A second address may be added or removed, but not changed.
  - {<<: *service, fields: [/spec/clusterIPs/*]}
  - {<<: *service, fields: [/spec/ipFamilies/0], allow: [set, unset]}
  - {<<: *service, fields: [/spec/loadBalancerClass], when: {/spec/type: LoadBalancer}, allow: []}
  - {<<: *service, fields: [/spec/healthCheckNodePort], when: {/spec/type: LoadBalancer, /spec/externalTrafficPolicy: Local}}

  - &class
    group: storage.k8s.io
    kind: StorageClass
    fields: [/provisioner, /parameters, /reclaimPolicy, /volumeBindingMode]
    defaults:
      reclaimPolicy: Delete
      volumeBindingMode: Immediate
      attachRequired: true
      volumeLifecycleModes: [Persistent]
      preemptionPolicy: PreemptLowerPriority
    strategy: recreate
    replace: whole
  - {<<: *class, kind: VolumeAttributesClass, fields: [/driverName, /parameters]}
  - {<<: *class, kind: CSIDriver, fields: [/spec/attachRequired, /spec/volumeLifecycleModes]}
  # Mutable on current servers.
  - {<<: *class, kind: CSIDriver, fields: [/spec/podInfoOnMount, /spec/fsGroupPolicy], allow: [set, unset, change]}
  - {<<: *class, group: scheduling.k8s.io, kind: PriorityClass, fields: [/value, /preemptionPolicy]}
  - {<<: *class, group: networking.k8s.io, kind: IngressClass, fields: [/spec/controller]}
  - {<<: *class, group: node.k8s.io, kind: RuntimeClass, fields: [/handler]}

  - {<<: *class, kind: CSIStorageCapacity, fields: [/storageClassName, /nodeTopology], defaults: {nodeTopology: null}}
  - {<<: *class, group: networking.k8s.io, kind: ServiceCIDR, fields: [/spec/cidrs/0], strategy: rename}
  - {<<: *class, group: networking.k8s.io, kind: ServiceCIDR, fields: [/spec/cidrs/1], allow: [set], strategy: rename}

  - {group: "", kind: ResourceQuota, fields: [/spec/scopes], strategy: rename}
  - {group: discovery.k8s.io, kind: EndpointSlice, fields: [/addressType], strategy: rename, replace: whole}
  - &claim
    group: resource.k8s.io
    kind: ResourceClaimTemplate
    fields: [/spec]
    defaults: {allocationMode: ExactCount, count: 1}
    strategy: rename
  - {<<: *claim, kind: ResourceClaim}

  - group: ""
    kind: PersistentVolumeClaim
    fields: [/spec/accessModes, /spec/selector, /spec/volumeMode, /spec/dataSource, /spec/dataSourceRef, /spec/resources/limits]
    defaults: {volumeMode: Filesystem, selector: null, dataSourceRef/apiGroup: null}
    never: [rename, recreate]
    reason: its data would be lost
  - {group: "", kind: PersistentVolumeClaim, fields: [/spec/storageClassName, /spec/volumeName], defaults: {storageClassName: null}, allow: [set]}
  # Only a claim with a class can grow.
  - {group: "", kind: PersistentVolumeClaim, fields: [/spec/resources/requests/storage], when: {/spec/storageClassName: ""}}
  - {group: "", kind: PersistentVolumeClaim, fields: [/spec/resources/requests/storage], allow: [grow]}
  - {group: "", kind: PersistentVolumeClaim, fields: [/spec/resources/requests], except: [/spec/resources/requests/storage]}
  # It may go only as storageClassName takes its place.
  - group: ""
    kind: PersistentVolumeClaim
    fields: [/metadata/annotations/volume.beta.kubernetes.io~1storage-class]
    when: {/spec/storageClassName: null}
  - group: ""
    kind: PersistentVolumeClaim
    fields: [/metadata/annotations/volume.beta.kubernetes.io~1storage-class]
    allow: [unset]
  - {group: "", kind: PersistentVolumeClaim, fields: [/spec/volumeAttributesClassName], allow: [set, change]}
  - group: ""
    kind: PersistentVolume
    fields: [/spec]
    except:
      - /spec/accessModes
      - /spec/capacity
      - /spec/claimRef
      - /spec/mountOptions
      - /spec/nodeAffinity
      - /spec/persistentVolumeReclaimPolicy
      - /spec/storageClassName
      - /spec/volumeAttributesClassName
      - /spec/csi/controllerExpandSecretRef
    defaults: {volumeMode: Filesystem, readOnly: false}
    never: [rename, recreate]
    reason: its data could be lost
  - {group: "", kind: PersistentVolume, fields: [/spec/nodeAffinity, /spec/csi/controllerExpandSecretRef], allow: [set]}
  - {group: "", kind: PersistentVolume, fields: [/spec/volumeAttributesClassName], allow: [set, change]}
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    fields: [/spec/scope, /spec/names/kind]
    never: [rename, recreate]
    reason: every object of its kind would be deleted
  - {group: "", kind: Namespace, never: [rename, recreate], reason: everything in it would be deleted}
  - group: [apps.openshift.io, ""]
    kind: DeploymentConfig
    never: [rename, recreate]
    reason: its revision would start again at 1 while the old one keeps running, and nothing would roll out
