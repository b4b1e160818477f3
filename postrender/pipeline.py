"""split → patches → host paths → checksums → immutables. Splicing and its check follow in `Stream.render`."""

from collections.abc import Callable

from postrender.config import Config
from postrender.findings import Finding
from postrender.hints import TYPE_CHECKING
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.passes.checksums import add_checksums
from postrender.passes.moves import Moves

if TYPE_CHECKING:
    from postrender.passes.immutables import Replacement
    from postrender.passes.verdicts import Judge


class Baseline:
    """What the input is compared with."""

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


class Result:
    def __init__(self, stream: Stream, baseline: Baseline, findings: list[Finding]) -> None:
        self.stream, self.baseline, self.findings = stream, baseline, findings
        self.replacements: list[Replacement] = []

    @property
    def blocked(self) -> bool:
        return any(finding.type == "block" for finding in self.findings)


def process(stream: Stream, config: Config, options: Options, await_baseline: Callable[[], Baseline]) -> Result:
    """Passes that a run does not need are never imported."""
    # Helm is reading the release meanwhile, so all the parsing that is sure to be needed comes first.
    kinds = {"ConfigMap", "Secret", "PersistentVolume", *(rule["kind"] for rule in config.workloads)}
    stream.select(kinds)
    stream.check()
    baseline = await_baseline()
    findings: list[Finding] = []
    if patches := config.own("patches"):
        from postrender.passes.patches import apply_patches

        findings += apply_patches(stream, patches, baseline.namespace)
    moves = Moves(config)
    names_paths = any(d.may_hold(kinds) and d.may_mention(["hostPath", *moves.words]) for d in stream.documents)
    if names_paths and "hostpaths" not in options.all("--skip"):
        from postrender.passes.hostpaths import rewrite_host_paths

        findings += rewrite_host_paths(stream, config, moves, baseline.namespace)
    if "checksums" not in options.all("--skip"):
        findings += add_checksums(stream, config, baseline.namespace, options.hmac_key)
    result = Result(stream, baseline, findings)
    asks = options.has("--always-rename") or options.strategies or config.own("immutable") or patches
    if baseline.deployed or asks or any("/on-immutable-change" in document.text for document in stream.documents):
        _compare(result, config, options)
    return result


def _compare(result: Result, config: Config, options: Options) -> None:
    from postrender.manifest.previous import Previous, Revision
    from postrender.passes.aftermath import review
    from postrender.passes.immutables import Immutables, Situation
    from postrender.passes.rollouts import explain_rollouts
    from postrender.passes.verdicts import no_server

    stream, baseline = result.stream, result.baseline
    previous = None
    if baseline.deployed:
        deployed, *later = (Revision(old, stream, baseline.namespace) for old in (baseline.deployed, *baseline.later))
        previous = Previous(deployed, later)
    situation = Situation(
        stream=stream,
        config=config,
        previous=previous,
        namespace=baseline.namespace,
        judge=baseline.judge or no_server,
        strategies=options.strategies,
        always_rename=options.has("--always-rename"),
        hmac_key=options.hmac_key,
        recreate_command=baseline.recreate_command,
    )
    immutables = Immutables(situation)
    if previous:
        result.findings = explain_rollouts(stream, config, previous.deployed, baseline.namespace, result.findings)
    result.findings += immutables.findings + review(immutables, baseline.hooks or Stream(""), baseline.kubectl)
    result.replacements = immutables.replacements
