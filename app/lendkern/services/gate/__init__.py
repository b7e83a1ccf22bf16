"""The gate that holds a change back until a second person approves it."""
