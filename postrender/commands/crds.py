"""The step of `plan` and `upgrade` that compares the chart's crds/ with the cluster, and `--upgrade-crds`."""

from collections.abc import Iterator
from contextlib import contextmanager

from postrender.commands.consent import has_someone_to_ask
from postrender.commands.filter import tell_findings
from postrender.commands.inputs import review_input, tell_if_pending
from postrender.config.rules import Strategy
from postrender.config.settings import StrategyOption
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.crds import CrdChange, may_have_crds, read_crds
from postrender.helm.revisions import Status
from postrender.manifest.pointer import get_text
from postrender.manifest.stream import Stream
from postrender.problems import pattern_of
from postrender.recreate.crds import apply_crd, compare_crds, wait_until_established
from postrender.run import Run


def upgrade_crds(run: Run) -> bool:
    """Applies crds/ before Helm starts, if that is asked for. Returns False if Helm fails or the upgrade is blocked."""
    if not _applies_crds(run, run.helm_command):
        return True
    # The dry run shows that the chart renders, and which cluster a wrapper leads to.
    with run.render(only_looks=True) as helm:
        if not helm:
            tell_if_pending(run)
            return False
        with comparing_crds(run):
            if not (changes := run.crds):
                return True
            may_recreate = run.options.recreate or run.options.yes or has_someone_to_ask()  # the question comes later
            with run.using(run.options._replace(recreate=may_recreate and not run.options.forbids_recreate)):
                result, _ = review_input(run)
            if result.blocked:
                tell_findings(run, result)
                return False
    for change in changes:
        apply_crd(change, run.cluster)
        run.has_applied_crds = True
        run.progress(f"{change.new.label}: applied; it stays even if the upgrade fails or is blocked")
        wait_until_established(change.new, run.cluster)
    run.crds = ()
    return True


@contextmanager
def comparing_crds(run: Run) -> Iterator[None]:
    """Call it while Helm waits for its manifests. A review within it knows how crds/ differs from the cluster."""
    line = run.helm_line
    if not (line and line.verb is Verb.UPGRADE and run.release_name and run.has_kubectl()):
        yield
        return
    applies = _applies_crds(run, line)
    if run.crds is None:
        try:
            run.crds = tuple(_compare(run, line, applies))
        except Error as error:
            if applies:
                raise
            run.why_crds_are_unknown = str(error)

    # The server would judge the objects of a CRD that is still to be applied by the old one, so they are left out.
    kinds = {get_text(each.new.data, "/spec/names/kind") for each in run.crds or () if applies and each.changes_spec}
    objects = [each for each in Stream(run.input_text).select(kinds) if not each.hooks] if kinds else []
    ignored = tuple(StrategyOption(pattern_of(each), Strategy.IGNORE) for each in objects)
    if objects:
        run.progress(f"the objects of {', '.join(sorted(kinds))} can be rehearsed only once their CRD is applied")
        run.helm_line = line.as_command(Verb.UPGRADE.value)  # with no chart named, Helm's own dry run is left out too
    with run.using(run.options._replace(upgrade_crds=applies, strategies=run.options.strategies + ignored)):
        yield


def _applies_crds(run: Run, line: CommandLine) -> bool:
    """A typed --skip-crds wins over the config file."""
    if line.is_on(Flag.SKIP_CRDS) and run.typed.upgrade_crds:
        raise Error("--upgrade-crds and --skip-crds exclude each other")
    return run.options.upgrade_crds and not line.is_on(Flag.SKIP_CRDS)


def _compare(run: Run, line: CommandLine, applies: bool) -> list[CrdChange]:
    run.start_reading()
    if not may_have_crds(run.helm, line, run.given_namespace):
        return []
    baseline = run.release.baseline()
    latest = deployed = baseline.latest
    if baseline.has_deployed_status:
        deployed = next((each for each in baseline.history() if each.status is Status.DEPLOYED), latest)
    crds = read_crds(run.helm, line, run.namespace, deployed.number if deployed else None, run.children.folder)
    # At an install, Helm itself creates the missing CRDs. Its server-side apply also changes those that exist.
    installs = not latest and not line.is_on(Flag.SKIP_CRDS)
    if installs and crds and line.changes_cluster and not (applies or run.options.is_plan):
        run.has_applied_crds = True  # Helm has done that before it rendered the chart
    overwrites = installs and not run.helm.is_helm_3 and line.value(Flag.SERVER_SIDE) != "false"
    return compare_crds(crds, run.cluster, applies_new=applies or installs, applies_changed=applies or overwrites)
