"""The digests that end up in users' clusters. A change to any of them restarts pods or renames objects."""

import hashlib
import hmac
import json
import re
from typing import Any

CHECKSUM_PREFIX = "checksum.postrender/"
NO_KEY = "no-key"
_MAX_KEY_NAME = 63
# The name of an RBAC object may hold characters that an annotation's key may not.
_NOT_IN_KEYS = re.compile(r"[^A-Za-z0-9._-]")


def content_digest(files: dict[str, bytes], key: bytes = b"") -> str:
    parts = (part for name in sorted(files) for part in (name.encode(), files[name]))
    return _hex(b"".join(b"%d:%s" % (len(part), part) for part in parts), key)[:32]


def checksum_key(kind: str, name: str) -> str:
    full = f"{kind.lower()}-{name}"
    if len(full) > _MAX_KEY_NAME or _NOT_IN_KEYS.search(full):
        # No object's name holds an underscore, so a shortened key cannot equal a whole one.
        full = f"{_NOT_IN_KEYS.sub('-', full)[: _MAX_KEY_NAME - 13]}_{_hex(full.encode())[:12]}"
    return CHECKSUM_PREFIX + full


def key_id(key: bytes) -> str:
    """Tells two HMAC keys apart, and is too short to confirm a guess at one."""
    return f"key-{_hex(b'postrender', key)[:4]}" if key else NO_KEY


def suffixed_name(name: str, fields: dict[str, Any], max_length: int, key: bytes = b"") -> str:
    suffix = _hex(json.dumps([name, fields], sort_keys=True, separators=(",", ":")).encode(), key)[:8]
    return f"{name[: max_length - len(suffix) - 1].rstrip('-.')}-{suffix}"


def _hex(data: bytes, key: bytes = b"") -> str:
    if not key:
        return hashlib.sha256(data).hexdigest()
    return hmac.new(key, data, "sha256").hexdigest()
