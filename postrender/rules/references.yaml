# Fields that name another object. Same format as a config file: see docs/config.md.
# Beside a field called `name`, the fields `kind` and `namespace` override `to` and the object's own namespace.
references:
  # The rules for Pod hold in every pod template.
  - {group: "", kind: Pod, path: /spec/containers/*/env/*/valueFrom/configMapKeyRef/name, to: ConfigMap}
  - {group: "", kind: Pod, path: /spec/containers/*/env/*/valueFrom/secretKeyRef/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/containers/*/envFrom/*/configMapRef/name, to: ConfigMap}
  - {group: "", kind: Pod, path: /spec/containers/*/envFrom/*/secretRef/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/initContainers/*/env/*/valueFrom/configMapKeyRef/name, to: ConfigMap}
  - {group: "", kind: Pod, path: /spec/initContainers/*/env/*/valueFrom/secretKeyRef/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/initContainers/*/envFrom/*/configMapRef/name, to: ConfigMap}
  - {group: "", kind: Pod, path: /spec/initContainers/*/envFrom/*/secretRef/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/volumes/*/configMap/name, to: ConfigMap}
  - {group: "", kind: Pod, path: /spec/volumes/*/projected/sources/*/configMap/name, to: ConfigMap}
  - {group: "", kind: Pod, path: /spec/volumes/*/projected/sources/*/secret/name, to: Secret}
  # secret and azureFile
  - {group: "", kind: Pod, path: /spec/volumes/*/*/secretName, to: Secret}
  # cephfs, cinder, flexVolume, iscsi, rbd, scaleIO and storageos
  - {group: "", kind: Pod, path: /spec/volumes/*/*/secretRef/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/volumes/*/csi/nodePublishSecretRef/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/imagePullSecrets/*/name, to: Secret}
  - {group: "", kind: Pod, path: /spec/resourceClaims/*/resourceClaimName, to: ResourceClaim}
  - {group: "", kind: Pod, path: /spec/resourceClaims/*/resourceClaimTemplateName, to: ResourceClaimTemplate}
  - {group: "", kind: Pod, path: /spec/priorityClassName, to: PriorityClass}
  - {group: "", kind: Pod, path: /spec/runtimeClassName, to: RuntimeClass}

  - {group: "", kind: ServiceAccount, path: /secrets/*/name, to: Secret}
  - {group: "", kind: ServiceAccount, path: /imagePullSecrets/*/name, to: Secret}
  - {group: [networking.k8s.io, extensions], kind: Ingress, path: /spec/tls/*/secretName, to: Secret}
  - {group: networking.k8s.io, kind: Ingress, path: /spec/rules/*/http/paths/*/backend/service/name, to: Service}
  - {group: networking.k8s.io, kind: Ingress, path: /spec/defaultBackend/service/name, to: Service}
  - {group: gateway.networking.k8s.io, kind: Gateway, path: /spec/listeners/*/tls/certificateRefs/*/name, to: Secret}
  - {group: gateway.networking.k8s.io, kind: ReferenceGrant, path: /spec/to/*/name, to: Secret}
  - {group: autoscaling, kind: HorizontalPodAutoscaler, path: /spec/scaleTargetRef/name, to: Deployment}
  - {group: autoscaling.k8s.io, kind: VerticalPodAutoscaler, path: /spec/targetRef/name, to: Deployment}
  - {group: keda.sh, kind: ScaledObject, path: /spec/scaleTargetRef/name, to: Deployment}
  - {group: keda.sh, kind: TriggerAuthentication, path: /spec/secretTargetRef/*/name, to: Secret}
  - {group: keda.sh, kind: TriggerAuthentication, path: /spec/configMapTargetRef/*/name, to: ConfigMap}
  - {group: argoproj.io, kind: Rollout, path: /spec/workloadRef/name, to: Deployment}
  # The kinds come from the `resources` beside them.
  - {group: rbac.authorization.k8s.io, kind: Role, path: /rules/*/resourceNames/*, to: "*"}
  - {group: rbac.authorization.k8s.io, kind: ClusterRole, path: /rules/*/resourceNames/*, to: "*"}
