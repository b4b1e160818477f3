# The sidecar's image. After `make dist`, from the top of the repository:
#   docker build -f examples/argocd/Dockerfile --build-arg ARGOCD_IMAGE=YOUR_ARGOCD_IMAGE -t postrender-argocd .
ARG ARGOCD_IMAGE
FROM ${ARGOCD_IMAGE} AS argocd

FROM python:3.13-slim
# The same Helm as Argo CD's own, so that charts render as they did before.
COPY --from=argocd /usr/local/bin/helm /usr/local/bin/helm
COPY dist/helm_postrender-*.whl /wheels/
RUN pip install --no-cache-dir /wheels/helm_postrender-*.whl
COPY examples/argocd/config-management-plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
ENV HOME=/tmp
USER 999
