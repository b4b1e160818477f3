# Run it with `helmfile sync --enable-live-output`: without that flag, helmfile hides postrender's findings.
helmDefaults:
  postRenderer: postrender
  postRendererArgs: [--config=postrender.yaml]

templates:
  verified:
    hooks:
      - events: [postsync]
        showlogs: true
        command: postrender
        args:
          - verify
          - --config=postrender.yaml
          - --release={{ .Release.Name }}
          - --namespace={{ .Release.Namespace }}
          - --kube-context={{ .Release.KubeContext }}

releases:
  - name: login
    namespace: prod
    kubeContext: prod
    chart: ../../testdata/demo
    inherit: [{template: verified}]
  - name: shop-eu
    namespace: prod
    kubeContext: prod
    chart: ../../testdata/shop
    inherit: [{template: verified}]
