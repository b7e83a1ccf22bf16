"""The lender's arithmetic as pure functions: points, policy, reasons, drift, performance."""
