"""One module of thin endpoints for each area of the API."""
