"""Versions: adding them, choosing the one that serves, loading and exporting them."""
