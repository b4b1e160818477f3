"""`postrender plan`: what an upgrade would do."""

from collections.abc import Sequence

from postrender.cli.invocation import Invocation, require_objects
from postrender.cli.options import Output
from postrender.cli.output.diff import diffs
from postrender.cli.output.json_report import as_json
from postrender.cli.output.plan_markdown import plan_markdown
from postrender.cli.output.plan_text import plan_text
from postrender.cli.output.streams import write_out
from postrender.cli.output.style import Style
from postrender.cli.review import Process, review
from postrender.context import Context
from postrender.files import write_private
from postrender.findings import Finding, FindingType
from postrender.manifest.stream import Stream
from postrender.pipeline import Result, process
from postrender.plan.build import build_plan
from postrender.plan.read_only import UNCONFIRMED, AssumedCluster, may_only_read
from postrender.upgrade.bypassed import bypass_notice
from postrender.upgrade.decisions import Block, Unjudged

_BLOCKED = 1
_HAS_CHANGES = 3


def plan(invocation: Invocation, crd_blocks: Sequence[Block] = ()) -> int:
    arguments = invocation.arguments
    stream = invocation.read_manifests()
    require_objects(stream)
    result, work = review(invocation, stream, _process_for_plan(invocation, stream))
    documents = stream.render()
    diff = "".join(diffs(result, documents)) if arguments.diff else None
    model = build_plan(result.adding(*crd_blocks), has_work=bool(work))
    if arguments.report:
        write_private(arguments.report, as_json(model, diff))
    if arguments.output is Output.JSON:
        write_out([as_json(model, diff)])
    elif arguments.output is Output.MARKDOWN:
        write_out([plan_markdown(model, diff, arguments.quiet, arguments.verbose)])
    else:
        write_out([plan_text(model, diff, Style.of_terminal(1), arguments.quiet, arguments.verbose)])
    if model.is_blocked:
        return _BLOCKED
    return _HAS_CHANGES if arguments.exit_code and model.has_changes else 0


def _process_for_plan(invocation: Invocation, stream: Stream) -> Process:
    """The upgrade's own pipeline, with what only a plan says. For a user who may only read, it swaps the cluster."""
    context = invocation.context_for(stream, ())
    notices = []
    is_read_only = False
    if context.live and may_only_read(context.live.cluster, stream):
        is_read_only = True
        invocation.access.cluster = AssumedCluster(context.live.cluster, context)
        notices.append(Finding(FindingType.NOTE, None, UNCONFIRMED))
    if context.baseline.latest and (
        notice := bypass_notice(invocation.access.release, context.config, context.settings)
    ):
        notices.append(Finding(FindingType.WARNING, None, notice))

    def process_for_plan(stream: Stream, given: Context) -> Result:
        if not is_read_only:
            return process(stream, given).adding(*notices)
        # Only the judge and the recreate work on assumptions. Checksums and host paths see the real cluster.
        result = process(stream, given._replace(cluster=context.cluster)).adding(*notices)
        # The one note covers the objects that could not be judged.
        return result._replace(decisions=[each for each in result.decisions if not isinstance(each, Unjudged)])

    return process_for_plan
