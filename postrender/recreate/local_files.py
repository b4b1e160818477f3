"""What a recreate keeps on this machine: a copy of each old object. Version 0.1 kept its journals here too."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from functools import cached_property
from glob import escape, glob

from postrender.errors import Error
from postrender.files import read_text, state_folder, state_path, write_private
from postrender.helm.ownership import Owner
from postrender.recreate.batch import Batch, Replacement
from postrender.recreate.journal_format import from_json


class LocalFiles:
    def __init__(self, owner: Owner, server: Callable[[], str]) -> None:
        """`server` starts a kubectl, so it is called only when there is a file to read or write."""
        self._owner = owner
        self._server = server

    @cached_property
    def folder(self) -> str:
        cluster = hashlib.sha256(self._server().encode()).hexdigest()[:12]
        return state_folder("recreate", cluster, self._owner.namespace, self._owner.release)

    def save(self, replacement: Replacement) -> str:
        parts = replacement.ref.kind, replacement.ref.name[:150], time.strftime("%Y%m%dT%H%M%S"), replacement.uid[:8]
        path = os.path.join(self.folder, "_".join(parts) + ".json")
        write_private(path, json.dumps(replacement.old, indent=2) + "\n")
        return path

    def journals(self) -> dict[str, Batch]:
        """The journals of version 0.1, by their paths."""
        place = escape(os.path.join(self._owner.namespace, self._owner.release))
        paths = sorted(glob(os.path.join(escape(state_path("recreate")), "*", place, "*.journal")))
        return {path: _read(path) for path in paths if os.path.dirname(path) == self.folder}


def _read(path: str) -> Batch:
    try:
        return from_json(json.loads(read_text(path, path)))
    except (ValueError, TypeError, KeyError):
        raise Error(f"cannot read the journal {path}; the old object is saved beside it") from None
