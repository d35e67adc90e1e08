"""The bytes that are alive through a step, and how much larger the step could be."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from numaloc.cost.capacity import Capacity
from numaloc.support.records import Record
from numaloc.trace.model import Lifetime, Role, Stage, Trace

LiveBytes = Mapping[Role, NDArray[np.int64]]

_MOST_SOUGHT = 1 << 40


@dataclass(frozen=True)
class Memory(Record):
    """Each size is the most that is alive at once, and None if the trace does not tell.

    `activation_bytes` alone is what a forward pass leaves alive beyond weights, inputs and the KV
    cache. `largest_batch` and `largest_tokens` are the most that would fit with the other as it is.
    """

    weight_bytes: int | None
    kv_cache_bytes: int | None
    activation_bytes: int | None
    gradient_bytes: int | None
    peak_bytes: int | None
    capacity: Capacity
    largest_batch: int | None = None
    largest_tokens: int | None = None


def live_bytes(lifetimes: Sequence[Lifetime], ids: Sequence[int]) -> LiveBytes:
    """By role, while each of the dispatches with these ids runs."""
    order = np.sort(np.array(ids, np.int64))
    live = {}
    for role in get_args(Role):
        own = [(x.first_id, x.last_id, x.size_bytes) for x in lifetimes if x.role == role]
        firsts, lasts, sizes = np.array(own, np.int64).reshape(-1, 3).T
        changes = np.zeros(len(ids) + 1, np.int64)
        np.add.at(changes, np.searchsorted(order, firsts), sizes)
        np.subtract.at(changes, np.searchsorted(order, lasts, "right"), sizes)
        live[role] = changes.cumsum()[np.searchsorted(order, ids)]
    return live


def peak_bytes(live: LiveBytes) -> int:
    return int(np.sum([*live.values()], axis=0).max(initial=0))


def held_at_once(touched_bytes: int, trace: Trace) -> int:
    """Of the bytes that a trace touches, no more than its peak are ever alive together."""
    if not trace.lifetimes:
        return touched_bytes
    live = live_bytes(trace.lifetimes, [each.id for each in trace.dispatches])
    return min(touched_bytes, peak_bytes(live))


def left_by_forward(
    lifetimes: Sequence[Lifetime], ids: Sequence[int], stages: Sequence[Stage | None]
) -> int:
    """The most activations that outlive a forward pass, or with no backward pass the whole step."""
    staged = [(id, stage) for id, stage in zip(ids, stages, strict=True) if stage]
    turns = [b for (_, was), (b, now) in pairwise(staged) if was == "forward" != now]
    own = np.array(
        [(x.first_id, x.last_id, x.size_bytes) for x in lifetimes if x.role == "activations"]
    )
    firsts, lasts, sizes = own.reshape(-1, 3).T
    ends = turns or [max(ids, default=0) + 1]
    return max(int(sizes[(firsts < end) & (lasts >= end)].sum()) for end in ends)


@dataclass(frozen=True)
class Growth:
    """Scales a step's live bytes. `token_bytes` is as a `Step` has it, for the whole batch.

    Weights and their gradients stay. The rest grows with the batch, and with the tokens if they
    all pass through the model; in decode only the KV cache grows with those.
    """

    live: LiveBytes
    batch: int
    tokens: int
    is_decode: bool
    token_bytes: Sequence[tuple[int, int | None]]

    def largest_batch(self, memory_bytes: int) -> int | None:
        return _largest(lambda batch: self._peak(batch, self.tokens), memory_bytes)

    def largest_tokens(self, memory_bytes: int) -> int | None:
        """None where any number fits, as when every layer has a window."""
        return _largest(lambda tokens: self._peak(self.batch, tokens), memory_bytes)

    def _peak(self, batch: int, tokens: int) -> float:
        live = self.live
        kv_cache = live["kv_cache"] + (self._kv_bytes(tokens) - self._kv_bytes(self.tokens))
        length = 1 if self.is_decode else tokens / self.tokens
        own = kv_cache + (live["activations"] + live["inputs"]) * length
        return float((live["weights"] + live["gradients"] + own * (batch / self.batch)).max())

    def _kv_bytes(self, tokens: int) -> float:
        return float(sum(size * min(tokens, kept or tokens) for size, kept in self.token_bytes))


def _largest(peak: Callable[[int], float], memory_bytes: int) -> int | None:
    most = bisect_right(range(1, _MOST_SOUGHT + 1), float(memory_bytes), key=peak)
    return None if most == _MOST_SOUGHT else most
