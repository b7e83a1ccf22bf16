"""The validation report as a page to print and sign."""
