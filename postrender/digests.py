"""The digests that end up in users' clusters. A change to any of them restarts pods or renames objects."""

import hashlib
import hmac
import json
import os
import re
from functools import cache
from typing import Any

from postrender.manifest.scalars import as_written

CHECKSUM_PREFIX = "checksum.postrender/"
NO_KEY = "no-key"
_MAX_KEY_NAME = 63
_MOST_THREADS = 8  # each takes 16 MiB
# The name of an RBAC object may hold characters that an annotation's key may not.
_NOT_IN_KEYS = re.compile(r"[^A-Za-z0-9._-]")


def content_digest(files: dict[str, bytes], key: bytes = b"") -> str:
    parts = (part for name in sorted(files) for part in (name.encode(), files[name]))
    return _hex(b"".join(b"%d:%s" % (len(part), part) for part in parts), key)[:32]


@cache
def slow_digest(quick_digest: str, salt: str) -> str:
    """Takes about 50 ms and 16 MiB, and so does each guess at the content."""
    salted = f"postrender:{salt}".encode()
    return hashlib.scrypt(quick_digest.encode(), salt=salted, n=2**14, r=8, p=1, dklen=16).hex()


def compute_slow_digests(arguments: set[tuple[str, str]]) -> None:
    """Fills the cache of `slow_digest`, with one thread for each processor. scrypt lets other threads run."""
    if len(arguments) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            list(pool.map(lambda each: slow_digest(*each), arguments))


def opaque_digest(seed: str, label: str) -> str:
    """Looks like a digest, but does not depend on any content."""
    return _hex(label.encode(), seed.encode())[:32]


def checksum_key(kind: str, name: str) -> str:
    full = f"{kind.lower()}-{name}"
    if len(full) > _MAX_KEY_NAME or _NOT_IN_KEYS.search(full):
        # No object's name holds an underscore, so a shortened key cannot equal a whole one.
        full = f"{_NOT_IN_KEYS.sub('-', full)[: _MAX_KEY_NAME - 13]}_{_hex(full.encode())[:12]}"
    return CHECKSUM_PREFIX + full


def key_id(key: bytes) -> str:
    """Tells two HMAC keys apart, and is too short to confirm a guess at one."""
    return f"key-{_hex(b'postrender', key)[:4]}" if key else NO_KEY


def canonical_json(value: Any) -> bytes:
    """The bytes that stand for a field's value in a digest."""
    return json.dumps(as_written(value), sort_keys=True, separators=(",", ":")).encode()


def fields_digest(name: str, fields: dict[str, Any], key: bytes = b"") -> str:
    return _hex(canonical_json([name, fields]), key)


def suffixed_name(name: str, digest: str, max_length: int) -> str:
    suffix = digest[:8]
    return f"{name[: max_length - len(suffix) - 1].rstrip('-.')}-{suffix}"


def _hex(data: bytes, key: bytes = b"") -> str:
    if not key:
        return hashlib.sha256(data).hexdigest()
    return hmac.new(key, data, "sha256").hexdigest()
