"""What `recreate` writes down before it deletes, so that another run can finish or undo its work."""

import hashlib
import json
import os
import time
from dataclasses import asdict, dataclass, field
from glob import escape, glob

from postrender.errors import Error
from postrender.files import read_text, state_folder, write_private
from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.manifest.scalars import inline
from postrender.manifest.stream import Stream

_FORMAT = 1


@dataclass
class Swap:
    """One object's replacement. Later versions must still read this from a journal."""

    old: Object  # ready to be created again
    new: Object
    uid: str  # of the old object
    owners: list[Object]  # its managedFields
    keeps_owners: bool
    orphans: bool  # whether what it owns outlives it
    owned_kinds: list[str]
    labels: Object  # what the new selector needs on what it owned
    revision: int  # the release's, when this began
    old_labels: dict[str, Object] = field(default_factory=dict)  # of each relabelled object, by kind/name
    undoing: bool = False

    @property
    def label(self) -> str:
        return Resource(self.new).label


class Journal:
    def __init__(self, server: str, namespace: str, release: str) -> None:
        cluster = hashlib.sha256(server.encode()).hexdigest()[:12]
        self.folder = state_folder("recreate", cluster, namespace, release)

    def unfinished(self) -> list[Swap]:
        swaps = []
        for path in self._files("*.journal"):
            try:
                swaps.append(Swap(**json.loads(read_text(path, path))[f"v{_FORMAT}"]))
            except (ValueError, TypeError, KeyError):
                raise Error(f"cannot read the journal {path}; the old object is saved beside it") from None
        return swaps

    def save_old(self, swap: Swap) -> str:
        name = "_".join(
            [swap.old["kind"], swap.old["metadata"]["name"][:150], time.strftime("%Y%m%dT%H%M%S"), swap.uid[:8]]
        )
        path = os.path.join(self.folder, name + ".json")
        self._write(path, swap.old)
        return path

    def remember(self, new: Resource) -> None:
        """Keeps the chart's form of the last object that was recreated under each name."""
        key = hashlib.sha256(f"{new.group} {new.namespace} {new.label}".encode()).hexdigest()[:12]
        self._write(os.path.join(self.folder, f"{key}.recreated"), new.data)

    def remembered(self) -> Stream:
        objects = (json.loads(read_text(path, path)) for path in self._files("*.recreated"))
        return Stream("".join(f"---\n{inline(data)}\n" for data in objects), "an earlier recreate")

    def record(self, swap: Swap) -> None:
        self._write(self._path(swap), {f"v{_FORMAT}": asdict(swap)})

    def close(self, swap: Swap) -> None:
        os.remove(self._path(swap))

    def _files(self, pattern: str) -> list[str]:
        return sorted(glob(os.path.join(escape(self.folder), pattern)))

    def _path(self, swap: Swap) -> str:
        return os.path.join(self.folder, f"{swap.uid}.journal")

    @staticmethod
    def _write(path: str, value: Object) -> None:
        """Whole or not at all, and on the disk before anything is deleted."""
        write_private(path + ".part", json.dumps(value, indent=2) + "\n")
        with open(path + ".part", "rb") as file:
            os.fsync(file.fileno())
        os.replace(path + ".part", path)
