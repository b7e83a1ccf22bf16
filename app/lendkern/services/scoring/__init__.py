"""Deciding on applications, the policy, and the log of decisions."""
