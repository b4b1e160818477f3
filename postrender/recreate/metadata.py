"""Changes the owners and finalizers of a live object, without undoing what others change at the same time."""

from collections.abc import Callable
from typing import Any

from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.waiting import wait_for
from postrender.manifest.pointer import get_list, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.writer import Writer


def edit_list(
    cluster: Cluster, writer: Writer, ref: ObjectRef, key: str, edit: Callable[[list[Any]], list[Any]], uid: str = ""
) -> None:
    """Edits the list under `key` in the metadata. It does nothing if the object is gone, or has another `uid`."""

    def is_done() -> bool:
        live = cluster.get(ref)
        if not live or uid not in ("", Resource(live).uid):
            return True
        items = get_list(live, f"/metadata/{key}")
        if (wanted := edit(items)) == items:
            return True
        version = get_text(live, "/metadata/resourceVersion")
        try:
            writer.patch_if_there(ref, {"metadata": {key: wanted, "resourceVersion": version}})
        except ApiError as error:
            if error.reason is not Reason.CHANGED_MEANWHILE:
                raise
            return False
        return True

    wait_for(is_done, f"{ref} keeps changing")
