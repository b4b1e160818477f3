"""One connection, resolved once and given to both helm and kubectl, which ignores Helm's variables."""

import json
import os
from shlex import quote

from postrender.cluster.caller import Caller
from postrender.cluster.process import Call, Reply
from postrender.files import write_private
from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.options import Options

# Helm's flag: its variable, and kubectl's flag.
_SETTINGS = {
    "--namespace": ("HELM_NAMESPACE", None),
    "--kube-context": ("HELM_KUBECONTEXT", "--context"),
    "--kube-apiserver": ("HELM_KUBEAPISERVER", "--server"),
    "--kube-as-user": ("HELM_KUBEASUSER", "--as"),
    "--kube-as-group": ("HELM_KUBEASGROUPS", "--as-group"),
    "--kube-ca-file": ("HELM_KUBECAFILE", "--certificate-authority"),
    "--kube-insecure-skip-tls-verify": ("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "--insecure-skip-tls-verify"),
    "--kube-tls-server-name": ("HELM_KUBETLS_SERVER_NAME", "--tls-server-name"),
    "--kube-token": ("HELM_KUBETOKEN", None),
    "--kubeconfig": (None, "--kubeconfig"),
}
_OWN_FLAGS = ("--namespace", "--kube-context", "--kubeconfig")


class Connection:
    """Our flags win over the calling Helm's, and those over the environment."""

    def __init__(self, options: Options, caller: Caller | None) -> None:
        self.options, self.caller = options, caller
        default = (os.environ.get("HELM_BIN") or "helm", "")
        self._helm, folder = (caller and caller.program_and_folder()) or default
        self._values: dict[str, str] = {}
        for flag, (variable, _) in _SETTINGS.items():
            value = os.environ.get(variable or "", "")
            if given := caller and caller.flags.get(flag):
                value = ",".join(given) if flag == "--kube-as-group" else given[-1]
                value = os.path.join(folder, value) if value and flag in ("--kubeconfig", "--kube-ca-file") else value
            self._values[flag] = options.get(flag) or value
        if self._values["--kube-insecure-skip-tls-verify"].lower() not in ("true", "t", "1"):
            self._values["--kube-insecure-skip-tls-verify"] = ""

    @property
    def namespace(self) -> str:
        return self._values["--namespace"]

    @property
    def server(self) -> str:
        """Empty unless it overrides the kubeconfig's."""
        return self._values["--kube-apiserver"]

    def helm(self, *arguments: str) -> Call:
        env = {variable: self._values[flag] for flag, (variable, _) in _SETTINGS.items() if variable}
        return Call([self._helm, *self._words("--kubeconfig"), *arguments], env)

    def kubectl(self, *arguments: str, namespace: str = "", stdin: Object | None = None) -> Reply:
        where = [f"--namespace={namespace or self.namespace}"] if namespace or self.namespace else []
        text = json.dumps(stdin) if stdin else ""
        if not self._values["--kube-token"]:
            return Call([*self.kubectl_words(), *where, *arguments], {}).reply(text)
        # kubectl has no variable for a token, and a command line is public. So it goes in one more kubeconfig.
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            user = {"name": "postrender", "user": {"token": self._values["--kube-token"]}}
            write_private(f"{folder}/token", json.dumps({"apiVersion": "v1", "kind": "Config", "users": [user]}))
            base = self._values["--kubeconfig"] or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
            words = [word for word in self.kubectl_words() if not word.startswith("--kubeconfig=")]
            env = {"KUBECONFIG": f"{folder}/token{os.pathsep}{base}"}
            return Call([*words, "--user=postrender", *where, *arguments], env).reply(text)

    def kubectl_words(self) -> list[str]:
        words = ["kubectl"]
        for flag, (_, kubectl_flag) in _SETTINGS.items():
            values = self._values[flag].split(",") if flag == "--kube-as-group" else [self._values[flag]]
            words += [f"{kubectl_flag}={value}" for value in values if value and kubectl_flag]
        return words

    def suggestion(self, *command: str) -> str:
        """A helm or postrender command for this connection, less any token."""
        others = [flag for flag in _SETTINGS if flag not in (*_OWN_FLAGS, "--kube-token") and self._values[flag]]
        variables = [f"{_SETTINGS[flag][0]}={quote(self._values[flag])}" for flag in others]
        return " ".join([*variables, *map(quote, [*command, *self._words(*_OWN_FLAGS)])])

    def use_namespace(self, namespace: str) -> None:
        """The release knows its namespace, where that came from the kubeconfig."""
        self._values["--namespace"] = namespace

    def get(self, *arguments: str, namespace: str = "") -> list[Object]:
        """The live objects; none for a name that is not found."""
        reply = self.kubectl("get", "--output=json", "--ignore-not-found", *arguments, namespace=namespace)
        found = json.loads(reply.or_fail(f"read {arguments[0]}") or '{"items": []}')
        return list(found["items"]) if found.get("kind", "List") == "List" else [found]

    def patch(self, address: str, patch: Object, *flags: str, namespace: str) -> Reply:
        """A merge patch. It goes on stdin, since it may hold a Secret's data."""
        arguments = ("patch", address, "--type=merge", "--patch-file=/dev/stdin", "--output=name", *flags)
        return self.kubectl(*arguments, namespace=namespace, stdin=patch)

    def _words(self, *flags: str) -> list[str]:
        return [f"{flag}={self._values[flag]}" for flag in flags if self._values[flag]]


def type_of(resource: Resource) -> str:
    """As kubectl takes it, with no doubt about the group."""
    version = str(resource.data.get("apiVersion")).rpartition("/")[2]
    return f"{resource.kind}.{version}.{resource.group}"


def address_of(resource: Resource) -> str:
    return f"{type_of(resource)}/{resource.name}"
