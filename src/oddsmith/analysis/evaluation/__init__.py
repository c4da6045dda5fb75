"""How good a model's probabilities and decisions are."""
