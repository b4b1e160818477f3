"""The Helm that the user has chosen, which may be a wrapper of several words, such as `helm secrets`."""

import os
import re
import subprocess
from functools import cached_property

from postrender.cli.before import program_words
from postrender.config.settings import call_timeout
from postrender.errors import Error, MissingProgram
from postrender.helm.program import UnexpectedOutput

_ASSIGNMENT = re.compile(r"\w+=")
_CONNECTION = re.compile(r"-n|--namespace|--kube-(?!version)|--kubeconfig|KUBECONFIG=|HELM_KUBE|HELM_NAMESPACE=")
# helm-secrets adds a post-renderer of its own to evaluate templates, and Helm 3 runs only the last.
_POST_RENDERER = re.compile(r"\0(--post-renderer[\0=]|--evaluate-templates(?![\0=]false))")


class HelmProgram:
    def __init__(self, option: str | None) -> None:
        """`option` is the value of --helm."""
        if option:
            self.words = [os.path.expandvars(word) for word in program_words(option, "--helm")]
        else:
            self.words = [os.environ.get("HELM_BIN") or "helm"]
        if flag := next((word for word in self.words if _CONNECTION.match(word)), None):
            raise Error(
                f"{flag.partition('=')[0]} in --helm would send Helm elsewhere than postrender; "
                "give it to postrender, or in a Makefile set NAMESPACE, KUBE_CONTEXT or Helm's variables"
            )
        if _ASSIGNMENT.match(self.words[0]):
            self.words.insert(0, "env")

    def refuse_another_post_renderer(self, flags: list[str]) -> None:
        by_variable = "secrets" in self.words and os.environ.get("HELM_SECRETS_EVALUATE_TEMPLATES") == "true"
        if by_variable or _POST_RENDERER.search("\0".join([*self.words, *flags, ""])):
            raise Error(
                "the wrapper would add a second post-renderer, as helm-secrets does to evaluate templates, "
                "and Helm takes only one; run yours with --before=PROGRAM"
            )

    def use_for_reading(self) -> None:
        """postrender reads a release with $HELM_BIN, which has to be one program."""
        os.environ["HELM_BIN"] = self._binary

    @cached_property
    def is_helm_3(self) -> bool:
        if version := re.search(r"(?m)^v(\d+)\.", _output([self._binary, "version", "--short"])):
            return version[1] == "3"
        raise UnexpectedOutput("read Helm's version")

    @property
    def plugin_folders(self) -> list[str]:
        return [folder for folder in self._setting("HELM_PLUGINS").split(os.pathsep) if folder]

    @property
    def _binary(self) -> str:
        return self._setting("HELM_BIN") if self.words[1:] else self.words[0]

    def _setting(self, name: str) -> str:
        # Helm 3 may print a warning about a plugin there too.
        if line := re.search(rf'(?m)^{name}="(.*)"$', self._settings):
            return line[1]
        raise UnexpectedOutput("read Helm's settings")

    @cached_property
    def _settings(self) -> str:
        return _output([*self.words, "env"])


def _output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=call_timeout())
    except OSError as error:
        raise MissingProgram(f"cannot run {command[0]}: {error.strerror}; is it on the PATH?") from None
    except subprocess.TimeoutExpired:
        raise Error(f"{command[0]} gave no answer in {call_timeout():g} s") from None
    return done.stdout.decode(errors="replace")
