"""`postrender plan`: what an upgrade would do."""

from postrender.commands.crds import comparing_crds
from postrender.commands.inputs import Reviewed, context_for, read_manifests, require_objects, tell_if_pending
from postrender.errors import Error
from postrender.files import write_private
from postrender.filters.bypassed import bypass_notice
from postrender.findings import Finding, FindingType
from postrender.options import Output
from postrender.output.diff import diffs
from postrender.output.json_report import as_json
from postrender.output.markdown import plan_markdown
from postrender.output.streams import write_out
from postrender.output.style import Style
from postrender.output.text import plan_text
from postrender.plan.build import build_plan
from postrender.plan.model import Plan
from postrender.recreate.plan import Work
from postrender.review import review
from postrender.run import Run
from postrender.upgrade.model import Review

HAS_CHANGES = 3


def plan(run: Run) -> int:
    if not run.runs_helm:
        return _exit_code(run, print_plan(run, *review_for_plan(run)))
    with run.render(only_looks=True) as helm:
        if not helm:
            tell_if_pending(run)
            raise Error("Helm cannot render this upgrade")
        with comparing_crds(run):
            return _exit_code(run, print_plan(run, *review_for_plan(run)))


def review_for_plan(run: Run) -> Reviewed:
    stream = read_manifests(run)
    if not run.runs_helm:
        require_objects(stream)
    context = context_for(run, stream)
    notice = bypass_notice(context.baseline, context.config, context.options, context.cluster)
    return review(stream, context, *([Finding(FindingType.WARNING, None, notice)] if notice else []))


def print_plan(run: Run, result: Review, work: Work | None) -> Plan:
    options = run.options
    documents = result.stream.render()
    diff = "".join(diffs(result, documents)) if options.diff else None
    model = build_plan(result, has_work=bool(work))
    if options.report:
        write_private(options.report, as_json(model, diff))
    if options.output is Output.JSON:
        write_out([as_json(model, diff)])
    elif options.is_one_of_many and not _is_worth_a_line(model):
        pass  # helmfile has printed a line for the release already
    elif options.output is Output.MARKDOWN:
        write_out([plan_markdown(model, diff, options.quiet, options.verbose, options.is_one_of_many)])
    else:
        write_out([plan_text(model, diff, Style.of_terminal(1), options.quiet, options.verbose)])
    return model


def _is_worth_a_line(model: Plan) -> bool:
    return model.has_changes or model.is_blocked or any(each.type is FindingType.WARNING for each in model.findings)


def _exit_code(run: Run, model: Plan) -> int:
    if model.is_blocked:
        return 1
    return HAS_CHANGES if run.options.exit_code and model.has_changes else 0
