"""A version's validation report, under a policy and against another version."""
