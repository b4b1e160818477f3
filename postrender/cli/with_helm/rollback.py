"""`postrender rollback`: recreates what Helm could not change back, then runs `helm rollback` and `verify`."""

from functools import partial
from itertools import islice

from postrender.cli.filter import post_render, progress
from postrender.cli.invocation import Invocation
from postrender.cli.recreate import recreate_ahead_of_helm, say_unless_quiet
from postrender.cli.way_back import last_good
from postrender.cli.with_helm.command import HelmCommand
from postrender.cli.with_helm.process import HelmProcess
from postrender.cli.with_helm.verifying import options_for_verify, verify_release
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Verb
from postrender.helm.revisions import Revisions
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.output.streams import tell
from postrender.problems import Problem
from postrender.recreate.plan import Work
from postrender.recreate.rollback import StuckPods, kept_from_helm
from postrender.review import review
from postrender.upgrade.deletions import decide_deletions
from postrender.upgrade.model import Review


def rollback(invocation: Invocation) -> int:
    options_for_verify(invocation.arguments)
    command = HelmCommand(invocation, "rollback")
    line = CommandLine([Verb.UPGRADE.value, *command.flags])  # a rollback is rehearsed as an upgrade with its flags
    with invocation.afresh(line) as step:
        release = step.access.release
        number = _target(step)
        command = command.with_names([release.name, str(number)])
        # A flag that Helm refuses must not come to light after a recreate.
        dry_run = "--dry-run" if command.program.is_helm_3 else "--dry-run=client"
        if not HelmProcess([*command.start_of_line, *command.flags, dry_run], {}, shows_stdout=False).succeeds():
            command.tell_likely_typos()
            return 1
        if line.changes_cluster:
            return roll_back(step, command, line, number, is_automatic=False)
        reviewed = _review(step, release.revision(number).manifest, is_automatic=False)
        return 1 if post_render(step, *reviewed) is None else 0


def roll_back(invocation: Invocation, command: HelmCommand, line: CommandLine, number: int, is_automatic: bool) -> int:
    """An automatic rollback does not stop for data that Helm would delete. It leaves that in the cluster."""
    access = invocation.access
    target = access.release.revision(number).manifest
    review_now = partial(_review, invocation, target, is_automatic)
    say = partial(say_unless_quiet, invocation.arguments)
    done = recreate_ahead_of_helm(invocation, review_now, say, names_way_back=not is_automatic)
    if not done:
        return 1
    result, _ = done
    with kept_from_helm(_to_keep(target, result.context) if is_automatic else [], access.cluster):
        needs_two_runs = _has_objects_unknown_to_helm(target, invocation)
        has_succeeded = _run_helm(invocation, command, target)
        if needs_two_runs and not has_succeeded:
            progress(invocation, "Helm knows all the objects now, so it runs once more")
            has_succeeded = _run_helm(invocation, command, target)
    return verify_release(invocation, line) if has_succeeded else 1


def data_at_stake(target: Stream, context: Context, is_uninstall: bool = False) -> list[Resource]:
    deletions = _deletions(target, context, is_uninstall)
    return [each.resource for each in deletions if isinstance(each, Problem) and each.resource]


def _target(invocation: Invocation) -> int:
    release = invocation.access.release
    latest = release.installed()
    number = invocation.arguments.revision or last_good(islice(release.baseline().history(), 1, None))
    if not number:
        raise Error(f"release {release.where} has no good revision before {latest.number}; name the one to go back to")
    if invocation.arguments.revision:
        about = f"which is {release.revision(number).status.value}"
    else:
        about = f"the last that was deployed successfully before revision {latest.number}"
    say_unless_quiet(invocation.arguments, f"Release {release.where} goes back to revision {number}, {about}.")
    return number


def _review(invocation: Invocation, target: Stream, is_automatic: bool) -> tuple[Review, Work | None]:
    context = invocation.context_for(target, is_rollback=True)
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


def _has_objects_unknown_to_helm(target: Stream, invocation: Invocation) -> bool:
    """Helm fails on a live object that the latest revision lacks, as when an upgrade failed before it deleted that.

    That failure stores a revision which has the object, so a second run gets past it.
    """
    latest = invocation.access.release.installed().manifest
    known = {(each.kind, each.namespace, each.name) for each in latest.sent_by_helm()}
    unknown = (each for each in target.sent_by_helm() if (each.kind, each.namespace, each.name) not in known)
    context = invocation.context_for(target)
    return any(map(context.live_version, unknown))


def _run_helm(invocation: Invocation, command: HelmCommand, target: Stream) -> bool:
    stuck = StuckPods(target, invocation.access.cluster, partial(progress, invocation))
    progress(invocation, f"running {command}")
    helm = HelmProcess([*command.start_of_line, *command.flags], {})
    while not helm.has_ended(within_seconds=2):  # with --wait, Helm would wait for them in vain
        stuck.replace(has_helm_finished=False)
    if not helm.succeeds():
        return False
    stuck.replace(has_helm_finished=True)
    return True
