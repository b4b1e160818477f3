apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: login
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Values.role }}
subjects:
  - kind: ServiceAccount
    name: default
