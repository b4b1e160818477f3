"""The commands that change nothing: `plan RELEASE CHART`, `template`, and `upgrade --dry-run`."""

from postrender.cli.filter import post_render, progress
from postrender.cli.invocation import Invocation
from postrender.cli.plan import plan
from postrender.cli.with_helm.command import HelmCommand
from postrender.cli.with_helm.crds import rehearse_crds, tell_blocks
from postrender.cli.with_helm.rendering import rendering
from postrender.errors import Error
from postrender.helm.command_line import Verb

_HAS_CHANGES = 3


def plan_chart(invocation: Invocation) -> int:
    with rendering(HelmCommand(invocation, Verb.UPGRADE.value), only_looks=True) as helm:
        if not (rendered := helm.receive()):
            raise Error("Helm cannot render this upgrade")
        with invocation.afresh(rendered.line, rendered.manifests) as step:
            crds, blocks = rehearse_crds(step, rendered) if step.arguments.upgrade_crds else ([], [])
            return plan(step, blocks) or (_HAS_CHANGES if crds and step.arguments.exit_code else 0)


def template(invocation: Invocation) -> int:
    return render(invocation, HelmCommand(invocation, Verb.TEMPLATE.value))


def render(invocation: Invocation, command: HelmCommand) -> int:
    """Runs a Helm command that only prints."""
    progress(invocation, f"running {command}")
    with rendering(command) as helm:
        if not (rendered := helm.receive()):
            return 1
        with invocation.afresh(rendered.line, rendered.manifests) as step:
            if step.arguments.upgrade_crds and (blocks := rehearse_crds(step, rendered).blocks):
                tell_blocks(step, blocks)
                return 1
            documents = post_render(step, *step.review(step.read_manifests()))
        if documents is None:
            return 1
        helm.answer(documents)
        return 0 if helm.process.succeeds() else 1
