"""The processes that run queued jobs and maintenance."""
