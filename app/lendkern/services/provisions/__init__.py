"""Provisions: valuing a file of running loans, as a command or a job, and the runs on record."""
