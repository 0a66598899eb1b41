"""The two forms of a sequence: one symbol with a time axis, or a list with a symbol for each step."""

from collections.abc import Sequence

from symgraph._symbol.symbol import Symbol

Steps = Symbol | Sequence[Symbol]

op = Symbol._apply


def time_axis(layout: str) -> int:
    if layout.count("T") != 1:
        raise ValueError(f"a layout must have one T, as 'NTC' and 'TNC' do, not {layout!r}")
    return layout.index("T")


def as_steps(sequence: Steps, length: int | None, layout: str) -> list[Symbol]:
    if isinstance(sequence, Symbol):
        whole = as_merged(sequence, length, layout)
        return list(op("split", whole, axis=time_axis(layout), num_outputs=length, squeeze_axis=True))
    if length is not None and len(sequence) != length:
        raise ValueError(f"unrolling {length} steps takes as many inputs, not {len(sequence)}")
    return list(sequence)


def as_merged(sequence: Steps, length: int | None, layout: str) -> Symbol:
    axis = time_axis(layout)
    if not isinstance(sequence, Symbol):
        steps = [op("expand_dims", step, axis=axis) for step in as_steps(sequence, length, layout)]
        return op("Concat", *steps, dim=axis)
    if len(sequence) != 1:
        raise ValueError(f"a sequence is one symbol or a list, not a group of {len(sequence)}; pass list(group)")
    return sequence


def in_form(sequence: Steps, length: int | None, layout: str, merged: bool | None) -> Steps:
    """None leaves it as it is."""
    if merged is None:
        return sequence
    return as_merged(sequence, length, layout) if merged else as_steps(sequence, length, layout)
