"""Loans over time: vintages, default curves and maturity."""
