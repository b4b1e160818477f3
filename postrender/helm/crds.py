"""The CRDs in a chart's crds/ folder, which Helm installs once and never upgrades."""

from typing import NamedTuple

from postrender.manifest.resource import Resource


class CrdChange(NamedTuple):
    """A CRD of crds/ that the cluster lacks, or has in another form."""

    new: Resource  # the chart's, with the server's defaults, so that it can be compared with `live` field by field
    live: Resource | None  # with only the name, labels, annotations and spec
    is_applied: bool  # whether this upgrade applies it
