# With this one line, `helmfile diff` shows postrender's plan, and `helmfile apply` and `helmfile sync` upgrade through
# postrender. helm-diff is not needed. Run `export POSTRENDER_CONFIG="$PWD/postrender.yaml"` first to use that file.
helmBinary: postrender-helm

helmDefaults:
  atomic: true  # postrender rolls a failed upgrade back, even across a recreate

releases:
  - name: login
    namespace: prod
    chart: ../../testdata/demo
  - name: shop-eu
    namespace: prod
    chart: ../../testdata/shop
