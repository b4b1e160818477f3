"""What the input is compared with."""

from postrender.hints import TYPE_CHECKING
from postrender.manifest.stream import Stream

if TYPE_CHECKING:
    from postrender.passes.verdicts import Judge


class Baseline:
    def __init__(self, namespace: str, name: str | None = None, deployed: Stream | None = None) -> None:
        self.namespace = namespace
        self.name = name  # or, with nothing deployed, why not
        self.deployed = deployed
        # Only a release in a cluster has these.
        self.later: list[Stream] = []  # the revisions that failed since, newest first
        self.hooks: Stream | None = None
        self.judge: Judge | None = None
        self.kubectl = ["kubectl"]
        self.recreate_command = "helm template RELEASE CHART | postrender recreate --release=RELEASE"
        self.late_failure_deletes = False  # whether Helm, failing after it has applied all, would delete what is new

    @property
    def streams(self) -> list[Stream]:
        return [self.deployed, *self.later] if self.deployed else []
