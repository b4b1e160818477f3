"""`postrender rollback`: recreates what Helm could not change back, then runs `helm rollback` and `verify`."""

from functools import partial
from itertools import islice

from postrender.commands.consent import last_good
from postrender.commands.filter import post_render
from postrender.commands.inputs import Reviewed, context_for
from postrender.commands.recreate import recreate_ahead_of_helm
from postrender.commands.verify import check_verify_options, verify_release
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Verb
from postrender.helm.revisions import Revisions
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.output.streams import tell
from postrender.problems import Problem
from postrender.recreate.rollback import StuckPods, kept_from_helm
from postrender.review import review
from postrender.run import Run
from postrender.upgrade.deletions import decide_deletions


def rollback(run: Run) -> int:
    check_verify_options(run)
    run.follow(run.helm_command.as_command(Verb.UPGRADE.value))  # a rollback is rehearsed as an upgrade with its flags
    number = _target(run)
    command = run.helm_command.as_command("rollback", run.release.name, str(number))
    # A flag that Helm refuses must not come to light after a recreate.
    dry_run = command.with_flags(["--dry-run" if run.helm.is_helm_3 else "--dry-run=client"])
    if not run.helm.launch(dry_run, shows_stdout=False).succeeds():
        run.tell_likely_typos()
        return 1
    if command.changes_cluster:
        return roll_back(run, command, number, is_automatic=False)
    return 1 if post_render(run, partial(_review, run, number, is_automatic=False)) is None else 0


def roll_back(run: Run, command: CommandLine, number: int, is_automatic: bool) -> int:
    """An automatic rollback does not stop for data that Helm would delete. It leaves that in the cluster."""
    done = recreate_ahead_of_helm(run, partial(_review, run, number, is_automatic), names_way_back=not is_automatic)
    if not done:
        return 1
    result, _ = done
    target = result.stream
    with kept_from_helm(_to_keep(target, result.context) if is_automatic else [], run.cluster):
        needs_two_runs = _has_objects_unknown_to_helm(target, run)
        has_succeeded = _run_helm(run, command, target)
        if needs_two_runs and not has_succeeded:
            run.progress("Helm knows all the objects now, so it runs once more")
            has_succeeded = _run_helm(run, command, target)
    return verify_release(run) if has_succeeded else 1


def data_at_stake(target: Stream, context: Context, is_uninstall: bool = False) -> list[Resource]:
    deletions = _deletions(target, context, is_uninstall)
    return [each.resource for each in deletions if isinstance(each, Problem) and each.resource]


def _target(run: Run) -> int:
    release = run.release
    latest = release.installed()
    number = run.options.revision or last_good(islice(release.baseline().history(), 1, None))
    if not number:
        raise Error(f"release {release.where} has no good revision before {latest.number}; name the one to go back to")
    if run.options.revision:
        about = f"which is {release.revision(number).status.value}"
    else:
        about = f"the last that was deployed successfully before revision {latest.number}"
    run.say(f"Release {release.where} goes back to revision {number}, {about}.")
    return number


def _review(run: Run, number: int, is_automatic: bool) -> Reviewed:
    target = run.release.revision(number).manifest
    context = context_for(run, target, is_rollback=True)
    deletions = [] if is_automatic else _deletions(target, context)
    return review(target, context, *(each for each in deletions if isinstance(each, Problem)))


def _deletions(target: Stream, context: Context, is_uninstall: bool = False) -> list[Resource | Problem]:
    """A rollback deletes from the latest revision, even if that one has failed."""
    context = context._replace(revisions=Revisions(context.baseline, target, is_rollback=True))
    return list(decide_deletions(target, context, is_uninstall))


def _to_keep(target: Stream, context: Context) -> list[Resource]:
    in_target = set(target.everything())
    at_stake = data_at_stake(target, context)
    for resource in at_stake:
        if resource in in_target:
            what = "it gets its old number of replicas, and its `whenScaled: Delete` deletes the claims of the others"
        else:
            what = "only the failed revision has it, but it may hold data, so it stays, outside the release"
        tell(f"postrender: warning: {resource.label}: {what}\n")
    return [resource for resource in at_stake if resource not in in_target]


def _has_objects_unknown_to_helm(target: Stream, run: Run) -> bool:
    """Helm fails on a live object that the latest revision lacks, as when an upgrade failed before it deleted that.

    That failure stores a revision which has the object, so a second run gets past it.
    """
    latest = run.release.installed().manifest
    known = {(each.kind, each.namespace, each.name) for each in latest.sent_by_helm()}
    unknown = (each for each in target.sent_by_helm() if (each.kind, each.namespace, each.name) not in known)
    context = context_for(run, target)
    return any(map(context.live_version, unknown))


def _run_helm(run: Run, command: CommandLine, target: Stream) -> bool:
    stuck = StuckPods(target, run.cluster, run.progress)
    run.progress(f"running {command}")
    helm = run.helm.launch(command)
    while not helm.has_ended(within_seconds=2):  # with --wait, Helm would wait for them in vain
        stuck.replace(has_helm_finished=False)
    if not helm.succeeds():
        return False
    stuck.replace(has_helm_finished=True)
    return True
