"""Whether a rename has left an old object in force, such as a binding with more rights than the release grants."""

from postrender.config.load import Config
from postrender.helm.leftovers import find_leftovers
from postrender.helm.revisions import Baseline
from postrender.kube.cluster import Cluster
from postrender.kube.connection import Connection
from postrender.verify.drift import Drift


def leftover_drifts(baseline: Baseline, config: Config, cluster: Cluster, connection: Connection) -> list[Drift]:
    """After a failed upgrade, the objects of the deployed revision are still wanted too."""
    streams = [baseline.deployed, baseline.latest and baseline.latest.manifest]
    wanted = [resource for stream in streams if stream for resource in stream.everything()]
    return [
        Drift(
            old.ref,
            "it is left from a rename and still in force; Helm will never delete it",
            f"Delete it: {connection.suggest_kubectl(old.namespace, 'delete', old.kubectl_name)}",
        )
        for old in find_leftovers(cluster, baseline.owner, wanted, config)
    ]
