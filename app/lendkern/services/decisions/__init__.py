"""Deciding on applications, and the record of decisions."""
