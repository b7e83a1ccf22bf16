"""Keys, the log of who changed what, and backups."""
