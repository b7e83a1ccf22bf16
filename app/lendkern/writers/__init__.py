"""Files for spreadsheets and other tools: decisions as tables, and a model's kernel."""
