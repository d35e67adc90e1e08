"""What vLLM's paged decode kernels have in common: the page table, and the second stage."""

import numpy as np

from numaloc.errors import InputError
from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.sources.workloads.builtin.layouts import padded, tiles
from numaloc.sources.workloads.index import Index, Integers
from numaloc.sources.workloads.limits import MAX_TABLE_ENTRIES, check_limit
from numaloc.sources.workloads.tensor import Elements, Tensor


class PageTable:
    """Which slot of the KV cache holds each token of each sequence."""

    def __init__(
        self,
        build: WorkloadBuilder,
        batch: int,
        seq_len: int,
        page_size: int,
        *,
        shuffle: bool,
        seed: int,
        shared_prefix: int = 0,
    ) -> None:
        if shared_prefix > seq_len:
            raise InputError(f"shared_prefix ({shared_prefix}) must not exceed seq_len ({seq_len})")
        self._page_size, self._columns = page_size, tiles(seq_len, page_size)
        check_limit(batch * self._columns, MAX_TABLE_ENTRIES, "pages")
        self._tensor = build.tensor("page_table", batch, self._columns, dtype="int32")
        count = batch * self._columns
        self.slots = count * page_size
        pages = np.random.default_rng(seed).permutation(count) if shuffle else np.arange(count)
        self._pages = pages.reshape(batch, -1)
        # As in a prefix cache, only whole pages are shared.
        self._pages[:, : shared_prefix // page_size] = self._pages[0, : shared_prefix // page_size]

    def entry(self, sequence: Integers, token: Index) -> Elements:
        return self._tensor[sequence, token // self._page_size]

    def slot(self, sequence: Integers, token: Index) -> Index:
        page = (sequence * self._columns + token // self._page_size).look_up(self._pages)
        return page * self._page_size + token % self._page_size


def reduce_splits(build: WorkloadBuilder, mid: Tensor, lengths: Tensor, filled_splits: int) -> None:
    """`_fwd_kernel_stage2`: each head's partial results, weighted by their log-sum-exp."""
    batch, heads, _, width = mid.shape
    value_dim = width - 1
    out = build.tensor("O", batch, heads, value_dim)
    lse = build.tensor("lse", batch, heads, dtype="fp32")
    kernel = build.kernel(
        "_fwd_kernel_stage2",
        *(batch, heads),
        registers_per_lane=15,
        max_workgroups_per_cu=4,
        flops=3 * batch * heads * filled_splits * value_dim,
    )
    sequence, head = kernel.x, kernel.y
    _, dim = kernel.tile(1, padded(value_dim))
    kernel.load(lengths[sequence])
    kernel.wait()
    for split in kernel.loop(0, filled_splits):
        kernel.load(mid[sequence, head, split, dim], dim < value_dim)
        kernel.load(mid[sequence, head, split, value_dim])
        kernel.wait()
        kernel.compute(vector=38)
    kernel.store(out[sequence, head, dim])
    kernel.store(lse[sequence, head])
