"""Module and what it trains and predicts with."""
