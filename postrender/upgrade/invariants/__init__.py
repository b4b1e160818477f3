"""Checks the release that results from an upgrade or a rollback, and not each object alone.

result.py says what the release will be. Each other file has one invariant, as a function that takes the result and
yields problems, and review.py calls them. An invariant edits nothing. The edits that keep one are holds.
"""
