"""`--upgrade-crds`: the chart's crds/ folder, which Helm installs once and never upgrades."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from postrender.commands.consent import has_someone_to_ask
from postrender.commands.filter import tell_findings
from postrender.commands.inputs import context_for, review_input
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
from postrender.run import Run
from postrender.upgrade.model import Review

_VALUES = ("--values", "--set", "--set-file", "--set-json", "--set-literal", "--set-string")
_CHART = (
    "--version", "--devel", "--repo", "--username", "--password", "--pass-credentials", "--ca-file", "--cert-file",
    "--key-file", "--insecure-skip-tls-verify", "--plain-http", "--verify", "--keyring", "--registry-config",
    "--repository-cache", "--repository-config", "--skip-schema-validation",
)  # fmt: skip
_SOURCE = re.compile(r"(?m)^---\n# Source: (.*)\n")
_IN_CRDS_FOLDER = re.compile(r"(?:[^/]+/(?:charts/[^/]+/)*)?crds/")


def upgrade_crds(run: Run) -> bool:
    """Returns False, having changed nothing, if Helm fails or the upgrade is blocked."""
    # The dry run shows that the chart renders, and which cluster a wrapper leads to.
    with run.render(only_looks=True) as helm:
        if not helm:
            return False
        with rehearsing_crds(run) as (changed, blocks):
            if blocks:
                tell_blocks(run, blocks)
                return False
            if not changed:
                return True
            may_recreate = run.options.recreate or run.options.yes or has_someone_to_ask()  # the question comes later
            with run.using(run.options._replace(recreate=may_recreate)):
                result, _ = review_input(run)
            if result.blocked:
                tell_findings(run, result)
                return False
            for definition in changed:
                apply_crd(definition, run.cluster)
                run.progress(f"{definition.label}: applied; it stays even if the upgrade fails or is blocked")
    return True


@contextmanager
def rehearsing_crds(run: Run) -> Iterator[NewCrds]:
    """Within it, a review leaves out the objects whose CRD --upgrade-crds would change."""
    if not (run.options.upgrade_crds and (line := run.helm_line)):
        yield NewCrds([], [])
        return
    if "--skip-crds" in dict(line.flags):
        raise Error("--upgrade-crds and --skip-crds exclude each other")
    options = run.options
    definitions = _crds_of_chart(run, line)
    changed, blocks = review_crds(definitions, run.cluster, run.release.baseline().owner, options.allow_delete)
    if not blocks:
        for definition in changed:
            run.progress(f"{definition.label}: to be applied first; only then can its objects be rehearsed")
    # The server would judge these objects by the old CRDs.
    kinds = {get_text(each.data, "/spec/names/kind") for each in changed}
    patterns = [pattern_of(each) for each in Stream(run.input_text).select(kinds) if not each.hooks]
    ignored = tuple(StrategyOption(each, Strategy.IGNORE) for each in patterns)
    if changed:  # so would Helm's own dry run, which is left out for a line that names no chart
        run.helm_line = line.as_command(Verb.UPGRADE.value)
    with run.using(options._replace(strategies=options.strategies + ignored)):
        yield NewCrds(changed, blocks)


def tell_blocks(run: Run, blocks: list[Problem]) -> None:
    nothing = Stream("")
    tell_findings(run, Review.of(nothing, context_for(run, nothing)).adding(*blocks))


def _crds_of_chart(run: Run, line: CommandLine) -> list[Resource]:
    """`helm show crds` would also give those of subcharts that the values turn off."""
    flags = line.keeping(lambda name: name in _VALUES or name in _CHART).flag_words
    flags += [f"--kube-version={run.cluster.discovery.server_version()}"]
    flags += [f"--api-versions={','.join(run.cluster.discovery.api_versions())}"]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=run.children.folder) as deployed_values:
        if run.release.latest and _reuses_values(line):
            reading = ("get", "values", "--output=json", "--", run.release.name)
            lines = run.helm.run("read the release's values", run.namespace, *reading).strip().split("\n")
            deployed_values.write(lines[-1])
            deployed_values.flush()
        template = ("template", "--include-crds", "--no-hooks", f"--values={deployed_values.name}", *flags)
        try:
            text = run.helm.run("read crds/", run.namespace, *template, "--", *line.positional[1:])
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
