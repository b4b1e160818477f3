"""The edits that do not depend on what the API server accepts: patches, host paths and checksums."""
