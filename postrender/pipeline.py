"""split → patches → host paths → checksums → immutables. Splicing and its check follow in `Stream.render`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from postrender.config import Config
from postrender.findings import Finding
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.passes.checksums import add_checksums
from postrender.passes.hostpaths import rewrite_host_paths

if TYPE_CHECKING:
    from postrender.passes.immutables import Replacement
    from postrender.passes.verdicts import Judge

NO_RECREATE_COMMAND = "helm template RELEASE CHART | postrender recreate --release=RELEASE"


class Baseline(NamedTuple):
    """What the input is compared with."""

    namespace: str
    name: str | None = None  # None if there is nothing
    deployed: Stream | None = None
    later: tuple[Stream, ...] = ()  # revisions that failed since, newest first
    hooks: Stream | None = None
    judge: "Judge | None" = None
    kubectl: tuple[str, ...] = ("kubectl",)
    recreate_command: str = NO_RECREATE_COMMAND


class Result(NamedTuple):
    stream: Stream
    baseline: Baseline
    findings: list[Finding]
    replacements: "list[Replacement]"

    @property
    def blocked(self) -> bool:
        return any(finding.type == "block" for finding in self.findings)


def process(stream: Stream, config: Config, options: Options, await_baseline: Callable[[], Baseline]) -> Result:
    """Passes that a run does not need are never imported."""
    # Helm is reading the release meanwhile, so all the parsing that is sure to be needed comes first.
    stream.select({"ConfigMap", "Secret", *(rule["kind"] for rule in config.workloads)})
    stream.check()
    baseline = await_baseline()
    findings: list[Finding] = []
    if patches := config.own("patches"):
        from postrender.passes.patches import apply_patches

        findings += apply_patches(stream, patches, baseline.namespace)
    if "hostpaths" not in options.all("--skip"):
        findings += rewrite_host_paths(stream, config, baseline.namespace)
    if "checksums" not in options.all("--skip"):
        findings += add_checksums(stream, config, baseline.namespace, options.hmac_key)
    asks = options.has("--always-rename") or options.strategies or config.own("immutable") or patches
    if baseline.deployed or asks or any("/on-immutable-change" in document.text for document in stream.documents):
        return _compare(Result(stream, baseline, findings, []), config, options)
    return Result(stream, baseline, findings, [])


def _compare(result: Result, config: Config, options: Options) -> Result:
    from postrender.manifest.previous import Previous, Revision
    from postrender.passes.aftermath import review
    from postrender.passes.immutables import Immutables, Situation
    from postrender.passes.rollouts import explain_rollouts
    from postrender.passes.verdicts import no_server

    stream, baseline, findings, _ = result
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
        findings = explain_rollouts(stream, config, previous.deployed, baseline.namespace, findings)
    findings += immutables.findings + review(immutables, baseline.hooks or Stream(""), list(baseline.kubectl))
    return Result(stream, baseline, findings, immutables.replacements)
