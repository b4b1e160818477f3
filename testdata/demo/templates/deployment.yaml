apiVersion: apps/v1
kind: Deployment
metadata:
  name: login
  labels:
    helm.sh/chart: {{ .Chart.Name }}-{{ .Values.chartVersion | default .Chart.Version }}
spec:
  selector:
    matchLabels:
      app: login
  template:
    metadata:
      labels:
        app: login
    spec:
      containers:
        - name: login
          image: example.com/login:1.0
          volumeMounts:
            - {name: config, mountPath: /etc/login}
            - {name: users, mountPath: /etc/users/htpasswd}
      volumes:
        - name: config
          configMap:
            name: login
        - name: users
          hostPath:
            path: /etc/origin/htpasswd
