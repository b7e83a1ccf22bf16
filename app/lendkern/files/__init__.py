"""Reading and writing tables, loan books and model files."""
