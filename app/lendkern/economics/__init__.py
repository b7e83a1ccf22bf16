"""Money: the schedule of an instalment loan, and its expected loss, price and provision."""
