"""`postrender plan`: what an upgrade would do."""

from collections.abc import Sequence

from postrender.cli.invocation import Invocation, require_objects
from postrender.cli.options import Output
from postrender.files import write_private
from postrender.filters.bypassed import bypass_notice
from postrender.findings import Finding, FindingType
from postrender.output.diff import diffs
from postrender.output.json_report import as_json
from postrender.output.markdown import plan_markdown
from postrender.output.streams import write_out
from postrender.output.style import Style
from postrender.output.text import plan_text
from postrender.plan.build import build_plan
from postrender.problems import Problem
from postrender.review import review

_BLOCKED = 1
_HAS_CHANGES = 3


def plan(invocation: Invocation, crd_blocks: Sequence[Problem] = ()) -> int:
    arguments = invocation.arguments
    stream = invocation.read_manifests()
    require_objects(stream)
    context = invocation.context_for(stream)
    notice = context.baseline.latest and bypass_notice(invocation.access.release, context.config, context.settings)
    result, work = review(stream, context, *([Finding(FindingType.WARNING, None, notice)] if notice else []))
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
