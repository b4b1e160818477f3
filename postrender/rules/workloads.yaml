# Kinds with a pod template. Same format as a config file: see docs/config.md.
workloads:
  - group: [apps, extensions]
    kind: Deployment
    podTemplate: /spec/template
    owns: [ReplicaSet]
    surges:
      unless:
        /spec/replicas: 0
        /spec/strategy/type: Recreate
        /spec/strategy/rollingUpdate/maxSurge: [0, 0%]
        /spec/strategy/rollingUpdate/maxUnavailable: [1, 100%]
    # For the kinds of Kubernetes itself, these are the fields that `kubectl rollout status` reads.
    rollout: &replica-sets
      updated: /status/updatedReplicas
      available: /status/availableReplicas
      total: /status/replicas
      failed:
        - &deadline
          when: {/status/conditions/*/reason: ProgressDeadlineExceeded}
          message: its rollout has passed its progress deadline
    warnings:
      - {when: {/spec/paused: true}, message: it is paused}
  - group: apps
    kind: StatefulSet
    podTemplate: /spec/template
    owns: [Pod, ControllerRevision]
    subdomain: /spec/serviceName
    rollout: &stateful-set
      updated: /status/updatedReplicas
      available: /status/readyReplicas
      partition: /spec/updateStrategy/rollingUpdate/partition
    warnings:
      - &on-delete {when: {/spec/updateStrategy/type: OnDelete}, message: its update strategy is OnDelete}
      - &partition
        when: {/spec/updateStrategy/rollingUpdate/partition: "*"}
        unless: {/spec/updateStrategy/rollingUpdate/partition: 0}
        message: its update strategy has a partition
  - group: [apps, extensions]
    kind: DaemonSet
    podTemplate: /spec/template
    owns: [Pod, ControllerRevision]
    replicas: /status/desiredNumberScheduled
    rollout: {updated: /status/updatedNumberScheduled, available: /status/numberAvailable}
    warnings: [*on-delete]
  - group: [apps.openshift.io, ""]
    kind: DeploymentConfig
    podTemplate: /spec/template
    owns: [ReplicationController]
    surges: {unless: {/spec/replicas: 0, /spec/strategy/type: [Recreate, Custom]}}
    rollout: *replica-sets
    warnings:
      - {when: {/spec/paused: true}, message: it is paused}
      # With no `triggers` at all, OpenShift adds a ConfigChange trigger.
      - {when: {/spec/triggers: "*"}, unless: {/spec/triggers/*/type: ConfigChange}, message: it has no ConfigChange trigger}
  - group: argoproj.io
    kind: Rollout
    podTemplate: /spec/template
    templateRef: /spec/workloadRef
    owns: [ReplicaSet]
    surges: {unless: {/spec/replicas: 0, /spec/strategy/canary/maxSurge: [0, 0%]}}
    rollout:
      # Old pods may stay for a while after a blue-green switch, so their number does not count.
      updated: /status/updatedReplicas
      available: /status/availableReplicas
      unfinished: {when: {/status/phase: [Progressing, Paused, Degraded]}}
      failed: [*deadline, {when: {/status/abort: true}, message: its rollout was aborted}]
    warnings:
      - {when: {/spec/paused: true}, message: it is paused}
  - group: serving.knative.dev
    kind: Service
    podTemplate: /spec/template
    podLabel: serving.knative.dev/service
    rollout:
      revisions: [/status/latestCreatedRevisionName, /status/latestReadyRevisionName]
      failed: [*deadline]
    # Knative refuses a changed template under a fixed revision name.
    unless: {/spec/template/metadata/name: "*"}
  - group: apps.kruise.io
    kind: CloneSet
    podTemplate: /spec/template
    owns: [Pod, ControllerRevision]
    rollout:
      updated: /status/updatedReplicas
      available: /status/availableReplicas
      partition: /spec/updateStrategy/partition
    warnings:
      - {when: {/spec/updateStrategy/paused: true}, message: it is paused}
      - when: {/spec/updateStrategy/partition: "*"}
        unless: {/spec/updateStrategy/partition: [0, 0%]}
        message: its update strategy has a partition
      - {when: {/spec/updateStrategy/type: [InPlaceIfPossible, InPlaceOnly]}, message: it updates pods in place}
  - group: apps.kruise.io
    kind: StatefulSet
    podTemplate: /spec/template
    owns: [Pod, ControllerRevision]
    subdomain: /spec/serviceName
    rollout: *stateful-set
    warnings:
      - *on-delete
      - *partition
      - &kruise-paused {when: {/spec/updateStrategy/rollingUpdate/paused: true}, message: it is paused}
      - when: {/spec/updateStrategy/rollingUpdate/podUpdatePolicy: [InPlaceIfPossible, InPlaceOnly]}
        message: it updates pods in place
  - group: apps.kruise.io
    kind: DaemonSet
    podTemplate: /spec/template
    owns: [Pod, ControllerRevision]
    replicas: /status/desiredNumberScheduled
    rollout:
      updated: /status/updatedNumberScheduled
      available: /status/numberAvailable
      partition: /spec/updateStrategy/rollingUpdate/partition
    warnings: [*on-delete, *partition, *kruise-paused]

  # A Job's template is immutable, so a new checksum renames it and runs it again.
  - {group: batch, kind: Job, podTemplate: /spec/template, checksums: opt-in}
  # Each run of a CronJob reads fresh config, and a new template rolls none of the others.
  - {group: batch, kind: CronJob, podTemplate: /spec/jobTemplate/spec/template, checksums: never}
  - {group: [apps, extensions], kind: ReplicaSet, podTemplate: /spec/template, owns: [Pod], checksums: never}
  - {group: "", kind: ReplicationController, podTemplate: /spec/template, owns: [Pod], checksums: never}
  - {group: "", kind: PodTemplate, podTemplate: /template, checksums: never}
  - {group: "", kind: Pod, podTemplate: "", checksums: never}
  - {group: apps.kruise.io, kind: BroadcastJob, podTemplate: /spec/template, checksums: never}

# Sidecars that make the main container reload mounted config, by the last part of their image's name.
reloaders: [configmap-reload, config-reloader]
