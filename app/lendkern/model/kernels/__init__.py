"""The kernels: how alike two customers are, by their numbers, categories, segments or links."""
