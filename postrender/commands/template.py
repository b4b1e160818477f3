"""`postrender template` and `postrender upgrade --dry-run`: Helm prints the manifests, and changes nothing."""

from functools import partial

from postrender.commands.crds import comparing_crds
from postrender.commands.filter import post_render
from postrender.commands.inputs import review_input
from postrender.run import Run


def template(run: Run) -> int:
    run.progress(f"running {run.helm_command}")
    with run.render() as helm:
        if not helm:
            return 1
        with comparing_crds(run):
            documents = post_render(run, partial(review_input, run))
        if documents is None:
            return 1
        helm.answer(documents)
        return 0 if helm.process.succeeds() else 1
