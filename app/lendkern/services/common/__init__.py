"""What all use cases share: names, parsing, entity tags, and work in other processes."""
