"""`postrender plan`: what an upgrade would do."""

from postrender.cli.invocation import Invocation, require_objects
from postrender.cli.options import Output
from postrender.cli.output.diff import diffs
from postrender.cli.output.json_report import as_json, write_report
from postrender.cli.output.plan_text import plan_text
from postrender.cli.output.streams import write_out
from postrender.cli.output.style import Style
from postrender.cli.review import review


def plan(invocation: Invocation) -> int:
    arguments = invocation.arguments
    stream = invocation.read_manifests()
    require_objects(stream)
    result, _ = review(invocation, stream)
    documents = stream.render()
    diff = "".join(diffs(result, documents)) if arguments.diff else None
    write_report(result, arguments.report, diff)
    if arguments.output is Output.JSON:
        write_out([as_json(result, diff)])
    else:
        write_out([plan_text(result, diff, Style.of_terminal(1), arguments.quiet)])
    return int(result.blocked)
