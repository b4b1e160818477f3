# An Argo CD config management plugin: it renders the Application's chart and passes it through postrender.
# Build the sidecar with the Dockerfile, and add it to argocd-repo-server with repo-server-patch.yaml.
# In an Application's `plugin.env`, VALUES lists values files below the chart's folder, and RELEASE names the release.
# A postrender.yaml beside Chart.yaml is the config. Put POSTRENDER_HMAC_KEY in the sidecar's environment.
# The Dockerfile installs it as plugin.yaml. Under that name here, Helm would take it for the Helm plugin's own file.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: postrender
spec:
  # Unlike `dependency build`, this needs no `helm repo add`. It ignores Chart.lock, so pin versions in Chart.yaml.
  init:
    command: [helm, dependency, update]
  generate:
    command: [sh, -c]
    args:
      - |
        set -euf
        # An Application outside Argo CD's own namespace is called NAMESPACE_NAME.
        release=${ARGOCD_ENV_RELEASE:-${ARGOCD_APP_NAME#*_}}
        set -- --include-crds --skip-tests --namespace="$ARGOCD_APP_NAMESPACE" \
          --kube-version="${KUBE_VERSION%%+*}" --api-versions="$KUBE_API_VERSIONS"
        for file in ${ARGOCD_ENV_VALUES:-}; do
          # Whoever writes an Application must not be able to name the sidecar's own files.
          case $file in /* | *..* | *[!A-Za-z0-9._/-]*)
            echo "VALUES takes plain paths below the chart's folder, not $file" >&2
            exit 1
          esac
          set -- "$@" --values="$file"
        done
        # Not a pipe: it would hide a failure of Helm, and Argo CD would take the output for an empty application.
        manifests=$(helm template "$@" -- "$release" .)

        set -- --offline --always-rename --namespace="$ARGOCD_APP_NAMESPACE"
        [ ! -f postrender.yaml ] || set -- "$@" --config=postrender.yaml
        printf '%s\n' "$manifests" | postrender "$@"
