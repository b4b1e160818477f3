"""`postrender recreate`: the work of `--recreate` as a step of its own, for which it asks first."""

from functools import partial

from postrender.commands.consent import target_of, work_ahead_of_helm
from postrender.commands.filter import write_report_if_asked
from postrender.commands.inputs import Reviewed, context_for, read_manifests, require_objects
from postrender.findings import FindingType, by_object
from postrender.output.notices import change_lines, notices
from postrender.recreate.plan import Work
from postrender.review import review
from postrender.run import Run
from postrender.upgrade.model import Review

_SHOWN = (FindingType.RECREATE, FindingType.PATCH, FindingType.WARNING, FindingType.NOTE)


def recreate(run: Run) -> int:
    question = None if run.options.yes else "Recreate?"
    if not (done := work_ahead_of_helm(run, partial(_review, run), partial(_show, run), run.say, question)):
        return 1
    _, work = done
    if work:
        run.say("Now run the upgrade.")
    return 0


def _review(run: Run) -> Reviewed:
    stream = read_manifests(run)
    require_objects(stream)
    run.release.installed()
    return review(stream, context_for(run, stream))


def _show(run: Run, result: Review, work: Work | None) -> None:
    write_report_if_asked(run, result)
    if result.blocked:
        run.tell(notices(result, quiet=True, what_has_changed=run.what_has_changed))
    elif work:
        run.say("\n".join([f"To be changed ahead of Helm, in {target_of(run)}:", *work_summary(result, work)]))
    else:
        run.say(f"Nothing to recreate in {target_of(run)}.")


def work_summary(result: Review, work: Work) -> list[str]:
    """The findings about the objects that the work changes."""
    findings = result.findings
    concerned = {finding.resource for finding in findings if finding.is_ahead_of_helm}
    concerned.update(work.with_stale_pods)
    lines = []
    for resource, group in by_object([each for each in findings if each.type in _SHOWN]).items():
        if resource and resource in concerned:
            lines.append(f"  {resource.label}")
            for finding in group:
                details = [*change_lines(finding), *(f"> {fix}" for fix in finding.fixes)]
                lines += [f"    {finding.message}", *(f"      {line}" for line in details)]
    return lines
