"""The model file and the book file."""
