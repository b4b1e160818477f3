"""Moves deprecated host paths."""
