"""A Helm post-renderer: config checksums, renames for immutable fields, and host path moves."""

__version__ = "0.4.0"
