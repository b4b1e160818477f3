"""`postrender rollback`: reviews a stored revision, recreates what it must, and runs `helm rollback` and `verify`."""

import json
from contextlib import suppress
from functools import partial

from postrender.commands.consent import has_someone_to_ask, target_of, work_ahead_of_helm
from postrender.commands.filter import post_render, tell_findings, write_report_if_asked
from postrender.commands.inputs import Reviewed, context_for
from postrender.commands.recreate import work_summary
from postrender.commands.verify import Start, check_verify_options, look_before, verify_release
from postrender.config.settings import ServerSide
from postrender.errors import Error
from postrender.filters.checksums.rolls import readers_left_stale
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.revisions import Revision, Status
from postrender.manifest.pointer import get
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.recreate.plan import Work
from postrender.recreate.rollback import RollbackWriter
from postrender.review import review
from postrender.run import Run
from postrender.upgrade.model import Review
from postrender.verify.wait import Before

_SECONDS_BETWEEN_LOOKS = 2
_WHEN_SCALED = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled"


def rollback(run: Run) -> int:
    check_verify_options(run)
    run.follow(run.helm_command.as_command(Verb.UPGRADE.value))
    start = look_before(run)
    target = _choose_target(run, start)
    command = run.helm_command.as_command("rollback", run.release.name, str(target.number))
    # A flag that Helm does not know must not come to light after a recreate.
    dry_run = command.with_flags(["--dry-run" if run.helm.is_helm_3 else "--dry-run=client"])
    if not run.helm.launch(dry_run, shows_stdout=False).succeeds():
        run.tell_likely_typos()
        return 1
    rehearse_as_upgrade(run, command, target)
    review_now = partial(review_rollback, run, target.number)
    if not command.changes_cluster:
        return 1 if post_render(run, review_now) is None else 0

    # A rollback to the latest revision is asked for to undo drift, so it answers for all of that.
    is_repeat = target.number == run.release.installed().number
    before = Before([], run.namespace) if is_repeat else start.before
    question = None if run.options.yes else f"Roll back {target_of(run)}?"
    done = work_ahead_of_helm(
        run, review_now, partial(_show, run), run.say, question, asks_without_work=has_someone_to_ask()
    )
    if not done:
        return 1
    return Rollback(run, command, target, done[0], before).carry_out(undoes_edits=is_repeat)


def applies_server_side(command: CommandLine, target: Revision) -> bool:
    """Unless it is told otherwise, Helm 4 rolls back with the apply method of the target, and not of the latest."""
    mode = command.value(Flag.SERVER_SIDE)
    return target.applied_server_side if mode in (None, ServerSide.AUTO.value) else mode == ServerSide.TRUE.value


def rehearse_as_upgrade(run: Run, command: CommandLine, target: Revision) -> None:
    """Makes the review take the rollback for an upgrade with the same flags and the same apply method."""
    line = command.as_command(Verb.UPGRADE.value)
    if target.read_by_helm_4:
        line = line.with_flags([f"{Flag.SERVER_SIDE.value}={str(applies_server_side(command, target)).lower()}"])
    run.helm_line = line


def review_rollback(run: Run, number: int) -> Reviewed:
    target = run.release.revision(number)
    return review(target.manifest, context_for(run, target.manifest, is_rollback=True, hooks=target.hooks))


def _choose_target(run: Run, start: Start) -> Revision:
    release = run.release
    latest = release.installed()
    if number := run.options.revision:
        target = release.revision(number)
        about = "whose rollout was never seen to finish" if target.ran is False else f"which is {target.status.value}"
    elif good := release.last_good(None if latest.status is Status.UNINSTALLED else latest.number, start.learned):
        target, about = good, "the last one that ran and was not rolled back"
    else:
        raise Error(f"release {release.where} has no good revision before {latest.number}; name the one to go back to")
    run.say(f"Release {release.where} goes back to revision {target.number}, {about}.")
    return target


def _show(run: Run, result: Review, work: Work | None) -> None:
    if work:
        write_report_if_asked(run, result)
        run.say("\n".join([f"To be changed ahead of Helm, in {target_of(run)}:", *work_summary(result, work)]))
    else:
        tell_findings(run, result)


class Rollback:
    """Runs `helm rollback` after the review, finishes what Helm leaves undone, and verifies the result."""

    def __init__(self, run: Run, command: CommandLine, target: Revision, result: Review, before: Before) -> None:
        self.stayed: list[str] = []  # a few words on each thing that did not go back
        self._run = run
        self._command = command
        self._target = target
        self._review = result
        self._before = before
        self._baseline = result.context.baseline
        self._latest = run.release.installed()
        self._writer = RollbackWriter(result.stream, self._baseline.owner, run.cluster, run.progress)

    def carry_out(self, undoes_edits: bool = False, with_data: list[Resource] | None = None) -> int:
        """Returns the exit code. `with_data` are the objects through which Helm would delete data that must stay."""
        run, writer = self._run, self._writer
        stale_readers = readers_left_stale(self._review.stream, self._review.context)
        with writer.keeping(self._protect(with_data or [])), writer.keeping_secret_keys(self._latest.manifest):
            has_succeeded, is_whole = self._run_helm_until_it_knows_all_objects()
            refused = [] if has_succeeded else self._named_in_failure(list(self._review.ignored))
            if not (has_succeeded or refused or self._has_only_timed_out()):
                writer.replace_stuck_pods(has_helm_finished=False)
                return 1
            # Helm starts from the latest revision alone, although failed ones may have left their own work.
            manifests = self._baseline.streams
            if is_whole and not refused:
                manifests = [each for each in manifests if each is not self._latest.manifest]
            self._finish(manifests, refused, undoes_edits)
        for workload in stale_readers:
            writer.restart(workload)
        writer.replace_stuck_pods(has_helm_finished=True)
        self._tell_of_added_keys()
        if not (has_succeeded or refused):
            return 1
        self._before.is_rollback, self._before.stayed = True, refused
        return verify_release(run, self._before)

    def _protect(self, with_data: list[Resource]) -> list[Resource]:
        """Scales down the StatefulSets among the objects, and returns the others, which Helm must not delete."""
        in_target = self._review.stream.sent_by_helm()
        for resource in with_data:
            if resource not in in_target:
                why = "only the failed revision has it, but it may hold data or pods may need it"
                self._stays(resource, f"{why}, so it stays, outside the release")
            elif get(resource.data, _WHEN_SCALED) == "Delete":
                self._writer.scale_down_keeping_claims(resource, self._run.options.timeout)
                self._stays(resource, "the claims of the added pods stay", f"the claims of {resource.ref}")
        return [resource for resource in with_data if resource not in in_target]

    def _run_helm_until_it_knows_all_objects(self) -> tuple[bool, bool]:
        """Returns whether Helm has succeeded, and whether it compared the target with the latest revision in that run.

        Helm 3 fails on a live object that the latest revision lacks, such as one that a failed upgrade did not delete.
        That failure stores a revision which has the object, so a second run gets past it. But the second run compares
        the target with itself, and so it removes nothing.
        """
        context = self._review.context
        known = context.revisions.helms_original
        unknown = [
            each for each in self._review.stream.sent_by_helm() if not known(each) and context.live_version(each)
        ]
        has_succeeded = self._run_helm()
        if has_succeeded or not self._named_in_failure(unknown):
            return has_succeeded, True
        self._run.progress("Helm knows all the objects now, so it runs once more")
        self._undo_fields(self._baseline.streams)  # first, so that the pods roll only once
        return self._run_helm(), False

    def _run_helm(self) -> bool:
        run = self._run
        run.progress(f"running {self._command}")
        helm = run.helm.launch(self._command, shows_stdout=not run.is_atomic)
        # With --wait, Helm would wait for the stuck pods in vain.
        while not helm.has_ended(within_seconds=_SECONDS_BETWEEN_LOOKS):
            self._writer.replace_stuck_pods(has_helm_finished=False)
        has_succeeded = helm.succeeds()
        run.reload()
        return has_succeeded

    def _named_in_failure(self, resources: list[Resource]) -> list[Resource]:
        """Returns those of the objects on which Helm has failed. It applies the others, and then deletes nothing."""
        made = self._run.release.installed()
        if made.number == self._latest.number or made.status is not Status.FAILED:
            return []
        return [each for each in resources if made.has_failed_on(each)]

    def _has_only_timed_out(self) -> bool:
        made = self._run.release.installed()
        return made.number != self._latest.number and made.has_failed_while_waiting

    def _finish(self, manifests: list[Stream], refused: list[Resource], undoes_edits: bool) -> None:
        self._undo_fields(manifests)
        if undoes_edits and not applies_server_side(self._command, self._target):
            self._writer.undo_edits_of_custom_resources()
        for resource in dict.fromkeys([*refused, *self._writer.refused]):
            self._stays(resource, "it cannot go back, so it stays as it is")
        if refused and any("post-rollback" in hook.hooks for hook in self._target.hooks.everything()):
            self._run.tell("postrender: warning: Helm has not run the post-rollback hooks\n")
        for resource in self._writer.delete_additions(manifests, self._review.deleted):
            command = self._review.context.delete_command(resource)
            self._stays(resource, f"only a later revision has it, but it may hold data or be needed\n    > {command}")

    def _undo_fields(self, manifests: list[Stream]) -> None:
        if not applies_server_side(self._command, self._target):
            self._writer.undo_fields(manifests)

    def _tell_of_added_keys(self) -> None:
        with suppress(Error):  # verify tells of a Secret that cannot be read
            for secret, keys in self._writer.added_secret_keys(self._baseline.streams).items():
                names = self._review.redactor.text(", ".join(keys))
                patch = json.dumps({"data": dict.fromkeys(keys)})
                command = self._run.helm.connection.suggest_kubectl(
                    secret.namespace or self._run.namespace, "patch", secret.kubectl_name, f"--patch={patch}"
                )
                message = f"Helm leaves the keys that a later revision added, and new pods still read them: {names}"
                self._stays(secret, f"{message}\n    > {command}  # removes them", f"{names} in {secret.ref}")

    def _stays(self, resource: Resource, message: str, in_short: str = "") -> None:
        self._run.tell(f"postrender: warning: {resource.ref}: {message}\n")
        self.stayed.append(in_short or str(resource.ref))
