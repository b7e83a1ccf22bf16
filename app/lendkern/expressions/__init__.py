"""The language of policy conditions and of the formulas of derived columns."""
