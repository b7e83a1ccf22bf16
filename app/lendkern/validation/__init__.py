"""The validation report of a fitted model, and the tests behind it."""
