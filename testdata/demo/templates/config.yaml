apiVersion: v1
kind: ConfigMap
metadata:
  name: login
  labels:
    helm.sh/chart: {{ .Chart.Name }}-{{ .Values.chartVersion | default .Chart.Version }}
data:
  config.yaml: |
    expiry:
      idTokens: {{ .Values.tokenLifetime }}
    storage: memory
  motd: {{ .Values.motd }}
