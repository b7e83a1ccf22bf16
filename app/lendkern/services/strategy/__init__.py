"""Working on a strategy: checks, simulations, alternatives, and figures by grade and rule."""
