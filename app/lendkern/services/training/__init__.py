"""From an upload, or from outcomes, to a new version."""
