"""Long work: its queue, and the processes that run it."""
