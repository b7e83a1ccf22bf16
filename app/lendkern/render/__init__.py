"""What people and other tools read: the report's page, CSV and kernel exports."""
