"""The database: its connections, tables and migrations, and all of lendkern's SQL."""
