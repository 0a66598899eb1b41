"""The seed, and random arrays."""

from symgraph._base import seeds
from symgraph.ndarray.random import *  # noqa: F403


def seed(seed_state: int, ctx: object = "all") -> None:
    """Makes random operators, dropout and initialisers repeat. The numbers are not MXNet's."""
    seeds.restart(int(seed_state))
