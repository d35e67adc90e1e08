"""How large a workload may be. Each limit is checked before the memory for it is taken."""

from dataclasses import dataclass

from numaloc.errors import LimitError

MAX_WORKGROUPS = 1 << 24
MAX_OPS = 1 << 26
MAX_TRIPS = 1 << 31
MAX_TENSOR_BYTES = 1 << 44
MAX_TABLE_ENTRIES = 1 << 26
MAX_ITEMS = 1 << 12
MAX_WAVES = 32
MAX_KERNELS = 1 << 12


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"{count:,} {what} are over the limit of {limit:,}; use smaller sizes")


@dataclass
class Budget:
    """A limit on a sum over all the kernels of a workload."""

    limit: int
    what: str
    spent: int = 0

    def spend(self, count: int) -> None:
        self.spent += count
        check_limit(self.spent, self.limit, self.what)
