"""The filter that Helm runs: manifests in, manifests out. `upgrade` and `template` share its steps."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from postrender.commands.inputs import Reviewed, review_input
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.caller import NOTHING_RENDERED, Caller, is_helm_4_plugin
from postrender.helm.command_line import Verb
from postrender.kube.connection import Connection
from postrender.output.notices import notices
from postrender.output.streams import write_out
from postrender.problems import Fix, Problem
from postrender.run import Run
from postrender.upgrade.model import Review


def filter_manifests(run: Run) -> int:
    if run.options.offline and _is_real_upgrade(run):
        raise Error("--offline would undo earlier renames, so it is refused under a real `helm upgrade`")
    if run.caller and run.caller.line.changes_cluster and run.release_name and run.options.recreate:
        _require_helms_target(run, run.caller)
    documents = post_render(run, partial(review_input, run))
    if documents is None:
        return 1
    write_out([NOTHING_RENDERED] if documents and is_helm_4_plugin() and not "".join(documents).strip() else documents)
    return 0


def post_render(run: Run, review_now: Callable[[], Reviewed], reviewed: Reviewed | None = None) -> list[str] | None:
    """Tells the findings of a review, and with --recreate does its work, with no question.

    Returns the manifests for Helm, or None if it is blocked. `reviewed` is a result of `review_now`, if there is one.
    """
    result, work = reviewed or review_now()
    if run.options.recreate and result.context.live and _is_real_upgrade(run):
        from postrender.commands.consent import work_ahead_of_helm

        done = work_ahead_of_helm(
            run, review_now, lambda each, _: tell_findings(run, each), run.progress, None, (result, work)
        )
        return done[0].stream.render() if done else None
    if result.needs_writes and not result.blocked:
        result.add(_work_not_done(run, result))
    # Helm deletes whatever a partial stream leaves out, so nothing is written until all of it is sure.
    documents = None if result.blocked else result.stream.render()
    tell_findings(run, result)
    return documents


def tell_findings(run: Run, result: Review) -> None:
    write_report_if_asked(run, result)
    if text := notices(result, run.options.quiet, run.what_has_changed, is_under_helm=bool(run.caller)):
        run.tell(text, failed=result.blocked)


def write_report_if_asked(run: Run, result: Review) -> None:
    if run.options.report:
        from postrender.output.json_report import write_report

        write_report(result, run.options.report)


def _is_real_upgrade(run: Run) -> bool:
    line = run.helm_line
    return bool(line and line.changes_cluster and line.verb is Verb.UPGRADE)


def _work_not_done(run: Run, result: Review) -> Problem | Finding:
    """Manifests that count on a recreate must not reach a cluster without it."""
    line, context = run.helm_line, result.context
    may_be_applied = line.changes_cluster if line else context.cluster
    if may_be_applied:
        message = "--recreate acts only under a `helm upgrade` whose command line and release postrender can read"
        return Problem(None, message, fixes=(Fix("with your chart and values", command=context.recreate_command),))
    return Finding(FindingType.NOTE, None, "nothing was changed in the cluster, as this is not a real upgrade")


def _require_helms_target(run: Run, caller: Caller) -> None:
    """Refuses options that name another release or cluster than Helm's. No upgrade would follow a recreate there."""
    if flag := _option_that_differs(run, caller):
        raise Error(
            f"postrender's {flag} differs from Helm's, so nothing is recreated; leave it out, or make the two agree"
        )


def _option_that_differs(run: Run, caller: Caller) -> str | None:
    from postrender.helm.program import Helm
    from postrender.kube.proxy import server_and_context

    options, helm = run.options, Helm(None, run.children, run.debug)
    helm.follow(caller.line, caller, Connection())
    connection = helm.connection
    with suppress(Error):  # --release is how the user explains a line that postrender cannot read
        if options.release and caller.line.release() not in (None, options.release):
            return "--release"
    if options.kubeconfig and os.path.realpath(options.kubeconfig) != os.path.realpath(connection.kubeconfigs):
        return "--kubeconfig"
    if (context := options.kube_context) and context != (
        connection.context or server_and_context(connection, run.children)[1]
    ):
        return "--kube-context"
    if options.namespace and options.namespace != (caller.line.namespace or helm.default_namespace()):
        return "--namespace"
    return None
