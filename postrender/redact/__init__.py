"""Keeps secrets out of all that postrender prints."""
