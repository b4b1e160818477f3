"""Objects in, edits and findings out. Nothing here does I/O."""
