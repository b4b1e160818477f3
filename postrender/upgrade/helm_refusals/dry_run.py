"""What Helm's own dry run shows: whether Helm goes on, and how large a release it has to store. It is slow."""

import json
import os
import zlib
from collections.abc import Iterator

from postrender.errors import Error
from postrender.helm.dry_run import dry_run_release
from postrender.helm.live_release import LiveRelease
from postrender.helm.program import HelmFailed
from postrender.manifest.pointer import Object
from postrender.manifest.stream import Stream
from postrender.problems import Problem

_MOST_STORED_BYTES = 1024 * 1024
_DRIVERS_WITH_THAT_LIMIT = ("", "secret", "secrets", "configmap", "configmaps")
_SIZE_ERROR = 0.02  # Go's gzip and Python's differ a little


def refused_by_dry_run(
    stream: Stream, release: LiveRelease, has_users_edits: bool, is_ahead_of_write: bool
) -> Iterator[Problem]:
    """The dry run has no post-renderer, so its failure proves nothing if the user's own edits may mend the chart."""
    stored = None
    try:
        if _finds_helms_files(release):
            stored = dry_run_release(release.helm, release.line, release.owner.namespace)
    except Error as error:
        if isinstance(error, HelmFailed) and not has_users_edits:
            message = "Helm's own dry run of this upgrade fails. Its message may quote a Secret, so it is not shown"
            yield Problem(None, f"{message}; to see it, run the upgrade with --dry-run=server and no post-renderer")
    if os.environ.get("HELM_DRIVER", "") not in _DRIVERS_WITH_THAT_LIMIT:
        return
    # With no chart in view, the manifest alone is the least that Helm stores.
    sent = (document for document in stream.documents if not any(each.hooks for each in document.resources))
    size = _stored_size((stored or {}) | {"manifest": "".join(document.render() for document in sent)})
    is_certain = size > _MOST_STORED_BYTES * (1 + _SIZE_ERROR)
    if is_certain or (is_ahead_of_write and size > _MOST_STORED_BYTES * (1 - _SIZE_ERROR)):
        yield Problem(
            None,
            f"the release {'is' if is_certain else 'may be'} too large for Helm to store: about {size // 1024} KiB, "
            f"of at most {_MOST_STORED_BYTES // 1024}. Helm stores every file of the chart, so list those that it "
            "does not need in .helmignore, or split the chart",
        )


def _finds_helms_files(release: LiveRelease) -> bool:
    """A wrapper script may have left Helm's folder, from which the paths of the chart and the values start."""
    if not release.caller:
        return True
    program_and_folder = release.caller.program_and_folder()
    return bool(program_and_folder and program_and_folder[1] == os.path.realpath(os.curdir))


def _stored_size(release: Object) -> int:
    """Helm stores the release as JSON, compressed and then in base64."""
    text = json.dumps(release, separators=(",", ":"), ensure_ascii=False)
    return len(zlib.compress(text.encode(errors="replace"), zlib.Z_BEST_COMPRESSION)) * 4 // 3
