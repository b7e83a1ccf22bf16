"""A model's policy: setting it, checking a proposal, and comparing versions."""
