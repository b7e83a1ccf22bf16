"""From a table to a loan book, or to applications."""
