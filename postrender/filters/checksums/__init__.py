"""Rolls pods when the config that they read changes."""
