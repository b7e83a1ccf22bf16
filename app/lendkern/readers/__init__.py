"""Readers that turn a file or a data frame into a table of typed columns.

Nothing here knows of loans: `datasets` gives the columns their meaning.
"""
