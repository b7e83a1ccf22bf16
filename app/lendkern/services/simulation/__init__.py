"""What would be decided under another policy, or for a changed application."""
