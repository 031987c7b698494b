"""The oracle answers a fit's typed queries from the truth of the training pool, within budget."""
