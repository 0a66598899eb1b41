"""Symbols, and the executor that binds one to arrays."""

# Pickles name it here.
from symgraph._symbol.symbol import load_json as load_json
