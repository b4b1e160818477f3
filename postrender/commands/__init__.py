"""One file per command: each reads its input, runs the passes or the cluster code, and writes the answer."""
