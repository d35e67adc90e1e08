"""Atomics from many lanes at once. Those on one address take effect in the order given."""

from collections.abc import Callable

import numpy as np

from numaloc.sources.triton.memory import DispatchMemory
from numaloc.sources.triton.numbers import Array, convert, to_bits, unsigned

Combine = Callable[[Array, Array], Array]

_KINDS: dict[str, Combine] = {
    "add": np.add,
    "fadd": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "max": np.maximum,
    "min": np.minimum,
    "umax": lambda a, b: np.where(unsigned(a) > unsigned(b), a, b),
    "umin": lambda a, b: np.where(unsigned(a) < unsigned(b), a, b),
    "exch": lambda _, b: b,
}


def _queues(addresses: Array) -> tuple[Array, Array, Array]:
    """The order that groups equal addresses, each group's start, and each one's place in it."""
    order = np.argsort(addresses, kind="stable")
    _, starts, lengths = np.unique(addresses[order], return_index=True, return_counts=True)
    return order, starts, np.arange(len(order)) - np.repeat(starts, lengths)


def update(
    memory: DispatchMemory, kind: str, addresses: Array, element: str, values: Array
) -> Array:
    """Read, modify and write. Returns what each lane read."""
    combine = _KINDS[kind]
    order, starts, places = _queues(addresses)
    read = memory.read(addresses[order], element)
    after = values[order]
    after[starts] = combine(read[starts], after[starts])
    distance, longest = 1, places.max(initial=0)
    while distance <= longest:  # a prefix scan within each queue
        joined = combine(after[:-distance], after[distance:])
        np.copyto(after[distance:], joined, where=places[distance:] >= distance)
        distance *= 2
    after = convert(after, element)
    last = np.roll(places == 0, -1)
    memory.write(addresses[order[last]], element, after[last])
    seen = np.empty_like(read)
    seen[order] = np.where(places == 0, read, np.roll(after, 1))
    return seen


def compare_and_swap(
    memory: DispatchMemory, addresses: Array, element: str, expected: Array, values: Array
) -> Array:
    order, _, places = _queues(addresses)
    seen = np.empty_like(values)
    by_turn = order[np.argsort(places, kind="stable")]
    for lanes in np.split(by_turn, np.cumsum(np.bincount(places))[:-1]):
        seen[lanes] = memory.read(addresses[lanes], element)
        equal = lanes[to_bits(seen[lanes], element) == to_bits(expected[lanes], element)]
        memory.write(addresses[equal], element, values[equal])
    return seen
