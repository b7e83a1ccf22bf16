"""The kernels: how alike two customers are, by their numbers, categories, segments or links.

Every kernel has these members:

    width   m, the length of its row k(x)
    rows    k(x) for n customers, as (n, m)
    fold    adds k(x)·β to a `FoldedModel`, for quick scoring
    check   validates its arrays against the model's cells
"""
