"""The use cases, each owning its transaction."""
