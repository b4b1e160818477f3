"""Reads the CRDs in a chart's crds/ folder, which Helm installs once and never upgrades."""

import os
import re
import tempfile
import zlib
from glob import escape, glob
from typing import TYPE_CHECKING, NamedTuple

from postrender.files import read_text, write_private
from postrender.helm.command_line import CommandLine
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

if TYPE_CHECKING:
    from postrender.helm.program import Helm
    from postrender.kube.errors import ApiError

CRD = "CustomResourceDefinition"
_VALUES = ("--values", "--set", "--set-file", "--set-json", "--set-literal", "--set-string")
_WHICH_CHART = (
    "--version", "--devel", "--repo", "--username", "--password", "--pass-credentials", "--ca-file", "--cert-file",
    "--key-file", "--insecure-skip-tls-verify", "--plain-http", "--verify", "--keyring", "--registry-config",
    "--repository-cache", "--repository-config",
)  # fmt: skip
_HOW_TO_RENDER = ("--skip-schema-validation", "--enable-dns")
_IN_CRDS_FOLDER = r"[^/]+/(?:charts/[^/]+/)*crds/"
_DOING = "read the chart's crds/ folder"


class CrdChange(NamedTuple):
    """A CRD of crds/ that the cluster lacks, or has in another form."""

    new: Resource  # as the server would store it, so that it can be compared with `live` field by field
    live: Resource | None  # with only the name, labels, annotations and spec
    is_applied: bool  # whether this upgrade applies it
    refusal: "ApiError | None" = None  # of the dry run that applies it

    @property
    def changes_spec(self) -> bool:
        return not self.live or self.live.data["spec"] != self.new.data["spec"]


def may_have_crds(helm: "Helm", line: CommandLine, namespace: str) -> bool:
    """Whether the chart or any subchart has a crds/ folder. Helm is not started for a chart on this machine."""
    chart = line.names[1]
    if os.path.exists(chart) and "--repo" not in dict(line.flags):
        return _may_have_crds(chart)
    flags = line.keeping(lambda name: name in _WHICH_CHART).flag_words
    return CRD in helm.run(_DOING, namespace, "show", "crds", *flags, "--", chart)


def read_crds(helm: "Helm", line: CommandLine, namespace: str, deployed: int | None, folder: str) -> list[Resource]:
    """Renders the chart as the upgrade does, and returns the CRDs of the subcharts that this leaves turned on.

    `deployed` is the revision whose values Helm may reuse. `folder` is private, since the render holds Secrets.
    """
    with tempfile.TemporaryDirectory(dir=folder) as place:
        output = os.path.join(place, "chart")
        # With --output-dir, each file keeps its path, and Helm does not look for kinds that the cluster still lacks.
        flags = ["--include-crds", "--no-hooks", "--dry-run=server", f"--output-dir={output}"]
        flags += ["--validate"] if helm.is_helm_3 else []  # or Helm 3 would not ask the cluster for its capabilities
        flags += ["--is-upgrade"] if deployed else []
        if deployed and (values := _reused_values(helm, line, namespace, deployed)):
            write_private(path := os.path.join(place, "values.json"), values)
            flags.append(f"--values={path}")
        flags += line.keeping(lambda name: name in (*_VALUES, *_WHICH_CHART, *_HOW_TO_RENDER)).flag_words
        helm.run(_DOING, namespace, "template", *flags, "--", *line.names)

        paths = (os.path.join(above, name) for above, _, names in os.walk(output) for name in names)
        files = [file for path in paths if re.match(_IN_CRDS_FOLDER, file := os.path.relpath(path, output))]
        # Of two with one name, Helm installs the first, and it takes a chart before its subcharts.
        crds: dict[str, Resource] = {}
        for file in sorted(files, key=lambda file: (file.count("/charts/"), file)):
            for crd in Stream(read_text(os.path.join(output, file), file), file).select({CRD}):
                crds.setdefault(crd.name, crd)
    return list(crds.values())


def _may_have_crds(chart: str) -> bool:
    if os.path.isdir(chart):
        subcharts = glob(os.path.join(escape(chart), "charts", "*"))
        return os.path.isdir(os.path.join(chart, "crds")) or any(map(_may_have_crds, subcharts))
    try:
        with open(chart, "rb") as file:
            archive = zlib.decompress(file.read(), wbits=zlib.MAX_WBITS | 16)  # as gzip
    except (OSError, zlib.error):  # such as a README among the subcharts
        return False
    return b"/crds/" in archive or b".tgz\0" in archive  # a tar file has its names as plain text


def _reused_values(helm: "Helm", line: CommandLine, namespace: str, deployed: int) -> str | None:
    """Returns the deployed revision's values as JSON, if Helm starts from those."""
    given = {name for name, value in line.flags if value != "false"}
    reuses = given & {"--reuse-values", "--reset-then-reuse-values"} or given.isdisjoint(_VALUES)
    if "--reset-values" in given or not reuses:
        return None
    flags = [f"--revision={deployed}", "--output=json"]
    flags += ["--all"] if "--reuse-values" in given else []  # it also keeps the old chart's defaults
    output = helm.run("read the release's values", namespace, "get", "values", *flags, "--", line.names[0])
    return output.strip().rpartition("\n")[2]
