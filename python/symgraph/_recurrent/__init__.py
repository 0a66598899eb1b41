"""Recurrent cells that build symbols, and the batches and checkpoints that go with them."""
