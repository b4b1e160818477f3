"""What a command gives to the review: the stream of manifests, and the `Context` that it is compared with."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from postrender.context import Context
from postrender.errors import Error
from postrender.files import read_text
from postrender.findings import Finding
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.revisions import Baseline, Revision, Revisions
from postrender.manifest.stream import Stream
from postrender.problems import Problem
from postrender.review import review
from postrender.run import Run
from postrender.upgrade.model import Review

if TYPE_CHECKING:
    from postrender.recreate.plan import Work

# A review, and the work ahead of Helm if there is some.
Reviewed = tuple[Review, "Work | None"]


def review_input(run: Run, *found: Problem | Finding) -> Reviewed:
    """Reviews the manifests of stdin, or those that Helm has rendered. `found` is what the command has found."""
    stream = read_manifests(run)
    return review(stream, context_for(run, stream), *found)


def read_manifests(run: Run) -> Stream:
    """A new stream of the input. A review edits its stream, so each review needs its own."""
    run.start_reading()
    config, stream = run.config, Stream(run.input_text)
    stream.select({"ConfigMap", "Secret", *(rule.scope.kind for rule in config.workloads)})
    if run.release_name:  # all this is sure to be needed, and Helm is still reading the release
        import_review_of_release()
        _ = stream.everything(), config.immutable, config.references
    stream.check()
    return stream


def import_review_of_release() -> None:
    """Imports what only the review of an installed release needs. Call it while Helm is busy."""
    import postrender.upgrade.decide
    import postrender.upgrade.edit
    import postrender.upgrade.helm_checks
    import postrender.upgrade.helm_versions  # noqa: F401


def tell_if_pending(run: Run) -> None:
    """Call it if Helm has failed before it rendered the chart, as it does while a revision is pending."""
    from postrender.helm.ownership import Owner
    from postrender.upgrade.helm_checks import pending_revision

    with suppress(Error):  # Helm has failed for another reason then, and has said which
        run.follow(run.helm_command)
        if run.release_name and (latest := run.release.latest) and latest.status.is_pending:
            owner, good = Owner(run.release.name, run.namespace), run.release.last_good(latest.number)
            problem = pending_revision(latest, owner, run.helm.connection, has_good_revision=bool(good))
            run.tell(f"postrender: {problem.message}\n" + "".join(f"    > {fix}\n" for fix in problem.fixes))


def require_objects(stream: Stream) -> None:
    """Outside Helm, an empty pipe usually means that the command before it failed."""
    if not stream.has_objects():
        raise Error(f"{stream.origin} holds no Kubernetes objects")


def context_for(run: Run, stream: Stream, is_rollback: bool = False, hooks: Stream | None = None) -> Context:
    """`hooks` are those of the revision that a rollback goes back to."""
    baseline = _baseline(run)
    context = Context(
        config=run.config,
        options=run.options,
        baseline=baseline,
        revisions=Revisions(baseline, stream, is_rollback),
        is_rollback=is_rollback,
        helm_line=run.helm_line,
    )
    if not (run.release_name or _reads_cluster_at_install(run)):
        return context
    context = context._replace(cluster=run.cluster, connection=run.helm.connection)
    if not run.release_name:
        return context._replace(baseline=Baseline(run.namespace))
    from postrender.helm.hooks import Hooks

    read_hooks = Hooks(partial(_stream_with_hooks, run, stream, baseline.latest, hooks))
    context = context._replace(recreate_command=_recreate_command(run), hooks=read_hooks)
    if not is_rollback:
        context = context._replace(crds=run.crds, why_crds_are_unknown=run.why_crds_are_unknown)
    if not (baseline.latest and run.has_kubectl()):
        return context
    return _with_live_release(run, context, baseline.latest)


def _baseline(run: Run) -> Baseline:
    if run.release_name:
        return run.release.baseline()
    if not (path := run.options.previous):
        return Baseline(run.given_namespace)
    previous = Stream(read_text(path, path), path)
    previous.check()
    require_objects(previous)
    return Baseline(run.given_namespace, path, previous)


def _reads_cluster_at_install(run: Run) -> bool:
    """With no release to compare with, the cluster is contacted only for an option that asks for it."""
    options, line = run.options, run.helm_line
    is_in_view = line and line.reaches_cluster and not (options.offline or options.previous)
    return bool(is_in_view and (options.live_config or run.config.picks_profiles))


def _recreate_command(run: Run) -> str:
    name, suggest = run.release.name, partial(run.helm.connection.suggest, run.namespace)
    render = suggest("helm", "template", name, "CHART", "--is-upgrade", "--dry-run=server")
    return f"{render} | {suggest('postrender', 'recreate', f'--release={name}', *run.options.manifest_options)}"


def _with_live_release(run: Run, context: Context, latest: Revision) -> Context:
    from postrender.helm.rehearsal import HelmFlags, LiveRelease, Rehearsal

    line, owner = run.helm_line or _line_from_options(run), context.baseline.owner
    flags = HelmFlags.of(line, latest).upgrading_from(context.baseline)
    release = LiveRelease(
        cluster=run.cluster,
        owner=owner,
        latest=latest,
        helm=run.helm,
        line=line,
        rehearsal=Rehearsal(run.cluster, owner, context.revisions, flags),
        caller=run.caller,
    )
    return context._replace(live=release)


def _line_from_options(run: Run) -> CommandLine:
    """For manifests on stdin: an upgrade with the flags that the user says Helm will have."""
    options = run.options
    flags = {
        Flag.SERVER_SIDE: options.server_side and options.server_side.value,
        Flag.FORCE_CONFLICTS: options.force_conflicts,
        Flag.TAKE_OWNERSHIP: options.take_ownership,
    }
    words = (f"{flag.value}={str(value).lower()}" for flag, value in flags.items() if value)
    return CommandLine([Verb.UPGRADE.value, *words])


def _stream_with_hooks(run: Run, stream: Stream, latest: Revision | None, given: Stream | None) -> Stream | None:
    from postrender.helm.hooks import render_hooks

    line = run.helm_line or _line_from_options(run)
    if line.is_on(Flag.NO_HOOKS):
        return Stream("")
    if given:
        return given
    if (latest and latest.read_by_helm_4) or any(resource.hooks for resource in stream.mentioning("helm.sh/hook")):
        return stream
    if line.verb is Verb.UPGRADE and line.names:
        return render_hooks(run.helm, line, run.namespace)
    return latest.hooks if latest else None
