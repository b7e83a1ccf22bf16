"""The demo, whose loans and traffic are made up."""
