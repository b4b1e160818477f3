"""Which cluster, and as whom. It is resolved once for both helm and kubectl, which ignores Helm's variables."""

import os
from shlex import quote
from typing import NamedTuple


class Connection(NamedTuple):
    """An empty setting is left to the kubeconfig."""

    kubeconfig: str = ""
    context: str = ""
    server: str = ""
    ca_file: str = ""
    tls_server_name: str = ""
    skip_tls_verify: bool = False
    token: str = ""
    as_user: str = ""
    as_groups: tuple[str, ...] = ()

    @property
    def kubeconfigs(self) -> str:
        """The files that Helm reads, as a list for $KUBECONFIG."""
        return self.kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")

    def kubectl_flags(self) -> list[str]:
        """All but the token, since a command line is public."""
        flags = [
            ("--context", self.context),
            ("--server", self.server),
            ("--as", self.as_user),
            *(("--as-group", group) for group in self.as_groups),
            ("--certificate-authority", self.ca_file),
            ("--insecure-skip-tls-verify", "true" if self.skip_tls_verify else ""),
            ("--tls-server-name", self.tls_server_name),
            ("--kubeconfig", self.kubeconfig),
        ]
        return [f"{flag}={value}" for flag, value in flags if value]

    def helm_variables(self) -> dict[str, str]:
        """The settings for which postrender has no flag, less the token."""
        return {
            "HELM_KUBEAPISERVER": self.server,
            "HELM_KUBEASUSER": self.as_user,
            "HELM_KUBEASGROUPS": ",".join(self.as_groups),
            "HELM_KUBECAFILE": self.ca_file,
            "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "true" if self.skip_tls_verify else "",
            "HELM_KUBETLS_SERVER_NAME": self.tls_server_name,
        }

    def suggest(self, namespace: str, *command: str) -> str:
        """A helm or postrender command for this connection, to paste into a shell."""
        variables = [f"{name}={quote(value)}" for name, value in self.helm_variables().items() if value]
        flags = {"--namespace": namespace, "--kube-context": self.context, "--kubeconfig": self.kubeconfig}
        words = [*command, *(f"{flag}={value}" for flag, value in flags.items() if value)]
        return " ".join([*variables, *map(quote, words)])

    def suggest_kubectl(self, namespace: str, *arguments: str) -> str:
        where = [f"--namespace={namespace}"] if namespace else []
        return " ".join(map(quote, ["kubectl", *self.kubectl_flags(), *where, *arguments]))
