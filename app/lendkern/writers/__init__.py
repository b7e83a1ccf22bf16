"""Writers of files for spreadsheets and other tools: decisions, and a model's kernel."""
