"""Whether the checksums of a release still stand for all the config that its pods read."""

from collections.abc import Iterator

from postrender.config.load import Config, Workload
from postrender.config.settings import Settings
from postrender.filters.checksums.dependencies import UPGRADE_HOOKS, Dependency, Sources, wants_checksums
from postrender.filters.checksums.history import Recorded
from postrender.filters.checksums.live_sources import is_checksum_of, needs_other_key, read_live
from postrender.filters.checksums.records import LIVE_CONFIG, adopted_digests, recorded_digests
from postrender.helm.revisions import Revision
from postrender.kube.cluster import Cluster
from postrender.manifest.index import Index
from postrender.manifest.pods import config_sources
from postrender.verify.drift import Drift, Unchecked

_ADVICE = "The next upgrade rolls the pods that read changed config."


def check_config(
    revision: Revision, config: Config, cluster: Cluster, settings: Settings
) -> Iterator[Drift | Unchecked]:
    hmac_key = settings.hmac_key
    sources = Sources(revision.manifest, revision.namespace, config.reloaders, opted_out=settings.no_checksum)
    hooks = Index((hook for hook in config_sources(revision.hooks) if hook.hooks & UPGRADE_HOOKS), revision.namespace)
    from_cluster: list[tuple[Workload, Dependency, Recorded]] = []
    for pod in filter(wants_checksums, config.workloads_in(revision.manifest)):
        ref = pod.resource.ref
        digests = recorded_digests(pod)
        if adopted_digests(pod.resource):
            yield Unchecked(ref, "it was adopted with no restart, so its pods have no checksums to compare")
        for each in (each for each in sources.dependencies_of(pod) if each.is_wanted):
            is_outside = each.is_config and not (each.source or hooks.find(each.kind, each.name, each.namespace))
            if each.key not in digests or (is_outside and LIVE_CONFIG not in pod.resource.annotations):
                yield Unchecked(ref, f"no checksum shows whether the pods have the current {each.label}")
            elif is_outside:
                from_cluster.append((pod, each, Recorded(digests[each.key], pod.resource, None)))
    live = read_live(cluster, (each.ref for _, each, _ in from_cluster))
    for pod, each, recorded in from_cluster:
        if each.ref not in live:
            yield Unchecked(each.ref, "you may not read it, so a change since the upgrade would not show")
        elif not (live[each.ref] or each.is_optional):
            yield Drift(each.ref, f"it is missing, and no new pod of {pod.resource.ref} can start without it")
        elif is_checksum_of(recorded, each, live[each.ref], hmac_key):
            continue
        elif needs_other_key(recorded, each, hmac_key):
            yield Unchecked(each.ref, "POSTRENDER_HMAC_KEY is not the upgrade's, so a change since then would not show")
        else:
            yield Drift(each.ref, f"it has changed since the upgrade gave {pod.resource.ref} its checksum", _ADVICE)
