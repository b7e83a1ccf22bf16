"""From bytes or a data frame to a table of typed columns. Nothing here knows of loans."""
