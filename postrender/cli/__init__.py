"""Reads the command line, and starts the command that it names."""
