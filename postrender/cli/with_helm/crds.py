"""`--upgrade-crds`: the chart's crds/ folder, which Helm installs once and never upgrades."""

import re
import tempfile

from postrender.cli.filter import post_render, progress
from postrender.cli.invocation import Invocation
from postrender.cli.question import has_someone_to_ask
from postrender.cli.with_helm.command import HelmCommand, flag_words
from postrender.cli.with_helm.rendering import Rendered, rendering
from postrender.config.rules import Strategy
from postrender.config.settings import StrategyOption
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Verb
from postrender.helm.program import HelmFailed
from postrender.manifest.pointer import get_text
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Problem, pattern_of
from postrender.recreate.crds import NewCrds, apply_crd, review_crds
from postrender.upgrade.model import Review

_VALUES = ("--values", "--set", "--set-file", "--set-json", "--set-literal", "--set-string")
_CHART = (
    "--version", "--devel", "--repo", "--username", "--password", "--pass-credentials", "--ca-file", "--cert-file",
    "--key-file", "--insecure-skip-tls-verify", "--plain-http", "--verify", "--keyring", "--registry-config",
    "--repository-cache", "--repository-config", "--skip-schema-validation",
)  # fmt: skip
_SOURCE = re.compile(r"(?m)^---\n# Source: (.*)\n")
_IN_CRDS_FOLDER = re.compile(r"(?:[^/]+/(?:charts/[^/]+/)*)?crds/")


def upgrade_crds(invocation: Invocation, command: HelmCommand) -> bool:
    """Returns False, having changed nothing, if Helm fails or the upgrade is blocked."""
    # The dry run shows that the chart renders, and which cluster a wrapper leads to.
    with rendering(command, only_looks=True) as helm:
        if not (rendered := helm.receive()):
            return False
        with invocation.afresh(rendered.line, rendered.manifests) as step:
            arguments = step.arguments
            changed, blocks = rehearse_crds(step, rendered)
            if blocks:
                tell_blocks(step, blocks)
                return False
            if not changed:
                return True
            arguments.recreate |= arguments.yes or has_someone_to_ask()  # the question itself comes later
            result, _ = step.review(step.read_manifests())
            if result.blocked:
                _tell_blocked(step, result)
                return False
            for definition in changed:
                apply_crd(definition, step.access.cluster)
                progress(step, f"{definition.label}: applied; it stays even if the upgrade fails or is blocked")
    return True


def rehearse_crds(invocation: Invocation, rendered: Rendered) -> NewCrds:
    if "--skip-crds" in dict(rendered.line.flags):
        raise Error("--upgrade-crds and --skip-crds exclude each other")
    arguments, access = invocation.arguments, invocation.access
    definitions = _crds_of_chart(invocation, rendered.line)
    changed, blocks = review_crds(definitions, access.cluster, access.release.baseline().owner, arguments.allow_delete)
    for definition in () if blocks else changed:
        progress(invocation, f"{definition.label}: to be applied first; only then can its objects be rehearsed")
    # The server would judge these objects by the old CRDs.
    kinds = {get_text(each.data, "/spec/names/kind") for each in changed}
    patterns = [pattern_of(each) for each in Stream(invocation.input_text).select(kinds) if not each.hooks]
    arguments.strategy = [*arguments.strategy, *(StrategyOption(each, Strategy.IGNORE) for each in patterns)]
    if changed:  # so would Helm's own dry run, which is left out for a line that names no chart
        access.line = CommandLine([Verb.UPGRADE.value, *flag_words(rendered.line, lambda _: True)])
    return NewCrds(changed, blocks)


def tell_blocks(invocation: Invocation, blocks: list[Problem]) -> None:
    nothing = Stream("")
    _tell_blocked(invocation, Review.of(nothing, invocation.context_for(nothing)).adding(*blocks))


def _tell_blocked(invocation: Invocation, result: Review) -> None:
    invocation.arguments.recreate = False  # so that no unfinished work is done either
    post_render(invocation, result, None)


def _crds_of_chart(invocation: Invocation, line: CommandLine) -> list[Resource]:
    """`helm show crds` would also give those of subcharts that the values turn off."""
    access = invocation.access
    flags = flag_words(line, lambda name: name in _VALUES or name in _CHART)
    flags += [f"--kube-version={access.cluster.discovery.server_version()}"]
    flags += [f"--api-versions={','.join(access.cluster.discovery.api_versions())}"]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=access.private_folder) as deployed_values:
        if access.release.latest and _reuses_values(line):
            reading = ("get", "values", "--output=json", "--", access.release.name)
            lines = access.helm.run("read the release's values", access.namespace, *reading).strip().split("\n")
            deployed_values.write(lines[-1])
            deployed_values.flush()
        template = ("template", "--include-crds", "--no-hooks", f"--values={deployed_values.name}", *flags)
        try:
            text = access.helm.run("read crds/", access.namespace, *template, "--", *line.positional[1:])
        except HelmFailed:
            raise Error("cannot read the chart's crds/ folder, as `helm template` fails with these values") from None
    _, *sections = _SOURCE.split(text)
    files = [body for path, body in zip(sections[::2], sections[1::2], strict=True) if _IN_CRDS_FOLDER.match(path)]
    return Stream("\n---\n".join(files), "the chart's crds/").select({"CustomResourceDefinition"})


def _reuses_values(line: CommandLine) -> bool:
    given = {name for name, value in line.flags if value != "false"}
    if "--reset-values" in given:
        return False
    return bool(given & {"--reuse-values", "--reset-then-reuse-values"}) or given.isdisjoint(_VALUES)
