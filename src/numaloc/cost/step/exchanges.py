"""What kernels hand to one another: how much of it misses the L2, and what fusion would spare."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import NamedTuple

from numaloc.cost.simulation.results import Simulation
from numaloc.cost.step.history import LastUsers
from numaloc.cost.step.ranking import folded
from numaloc.machines import Machine
from numaloc.support.records import Record
from numaloc.trace.instances import Instance, Pattern
from numaloc.trace.model import Stage


@dataclass(frozen=True)
class Endpoint(Record):
    kernel: str
    module: str | None
    stage: Stage | None


@dataclass(frozen=True)
class MissedHandoff(Record):
    """`size_bytes` that `producer` wrote and `consumer` read, summed over `count` times.

    The consumer's L2s fetched `missed_bytes` for them, which is more than their size where several
    dies each need them. `memory_bytes` came all the way from memory.
    """

    producer: Endpoint
    consumer: Endpoint
    count: int
    size_bytes: int
    missed_bytes: int
    memory_bytes: int


@dataclass(frozen=True)
class Chain(Record):
    """Memory-bound `kernels` in a row that feed one another, summed over `count` times.

    Fused, they would not read what they make, nor write what only they read: `saved_bytes` of
    their `moved_bytes`. `saved_seconds` is an estimate from those and from the launches spared.
    """

    kernels: tuple[str, ...]
    module: str | None
    stage: Stage | None
    count: int
    seconds: float
    moved_bytes: int
    saved_bytes: int
    saved_seconds: float


class Transfer(NamedTuple):
    """Indices of two dispatches, each with that of its operand."""

    producer: int
    output: int
    consumer: int
    input: int
    size_bytes: int


def transfers(instances: Sequence[Instance]) -> list[Transfer]:
    """Found between whole tensors, so one that is written in parts counts its last part alone."""
    writers: LastUsers[tuple[int, int]] = LastUsers()
    found = []
    for at, instance in enumerate(instances):
        uses = [*enumerate(zip(instance.operands, instance.pattern.uses, strict=True))]
        for own, (operand, use) in uses:
            shared: Counter[tuple[int, int]] = Counter()
            for writer, size_bytes in writers.within(operand) if use.read_bytes else ():
                shared[writer] += size_bytes * use.read_bytes // operand.size_bytes
            for (producer, output), size_bytes in shared.items():
                written_bytes = instances[producer].pattern.uses[output].written_bytes
                found.append(Transfer(producer, output, at, own, min(size_bytes, written_bytes)))
        for own, (operand, use) in uses:
            if use.written_bytes:
                writers.assign(operand, (at, own))
    return found


def missed_handoffs(
    instances: Sequence[Instance], runs: Sequence[Simulation], passed: Sequence[Transfer]
) -> list[MissedHandoff]:
    endpoints = [(x.pattern.dispatch.kernel, folded(x.module), x.stage) for x in instances]
    sums: dict[tuple[int, int], list[int]] = {}
    first_alike: dict[Hashable, int] = {}
    kinds = [first_alike.setdefault(each, at) for at, each in enumerate(endpoints)]
    for each in passed:
        share = each.size_bytes / instances[each.consumer].pattern.uses[each.input].read_bytes
        traffic = runs[each.consumer].operands[each.input]
        missed = round(share * traffic.levels["l2"].fetched_bytes)
        own = 1, each.size_bytes, missed, round(share * traffic.memory.read_bytes)
        before = sums.get(key := (kinds[each.producer], kinds[each.consumer]), [0] * len(own))
        sums[key] = [a + b for a, b in zip(before, own, strict=True)]
    found = [
        MissedHandoff(Endpoint(*endpoints[producer]), Endpoint(*endpoints[consumer]), *counts)
        for (producer, consumer), counts in sums.items()
    ]
    return sorted((x for x in found if x.missed_bytes), key=lambda each: -each.missed_bytes)


def fusible_chains(
    instances: Sequence[Instance],
    runs: Sequence[Simulation],
    passed: Sequence[Transfer],
    machine: Machine,
) -> list[Chain]:
    chain_of = _chain_of_each(instances, passed, machine)
    is_inside = [chain_of[each.producer] == chain_of[each.consumer] for each in passed]
    leaving = {x[:2] for x, inside in zip(passed, is_inside, strict=True) if not inside}
    saved_bytes: Counter[int] = Counter()
    for each, inside in zip(passed, is_inside, strict=True):
        if inside:
            written_bytes = instances[each.producer].pattern.uses[each.output].written_bytes
            saved_bytes[chain_of[each.producer]] += each.size_bytes
            saved_bytes[chain_of[each.producer]] += written_bytes * (each[:2] not in leaving)
            leaving.add(each[:2])  # so that a second reader does not spare the write again
    members: dict[int, list[int]] = {}
    for at, chain in enumerate(chain_of):
        members.setdefault(chain, []).append(at)
    alike: dict[Hashable, list[Chain]] = {}
    for chain, size_bytes in saved_bytes.items():
        own = [instances[at] for at in members[chain]]
        one = _chain(own, [runs[at].seconds or 0 for at in members[chain]], size_bytes, machine)
        alike.setdefault((one.kernels, one.module, one.stage, one.moved_bytes), []).append(one)
    return sorted(map(_summed, alike.values()), key=lambda each: -each.saved_seconds)


def _is_memory_bound(pattern: Pattern, ridge: float) -> bool:
    """A log does not tell what its kernels compute, so nothing is claimed of them."""
    first = pattern.dispatch
    if pattern.multiplies_matrices or (first.flops is None and first.timing_assumed):
        return False
    return (first.flops or 0) <= ridge * sum(map(sum, pattern.uses))


def _chain_of_each(
    instances: Sequence[Instance], passed: Sequence[Transfer], machine: Machine
) -> list[int]:
    """The index of its chain's first dispatch: they are joined within each memory-bound stretch."""
    lanes = machine.cus * machine.cu.simds * machine.cu.vector_lanes_per_cycle
    ridge = lanes * machine.clock_hz / machine.memory.bytes_per_second
    bound = {each: _is_memory_bound(each, ridge) for each in {x.pattern for x in instances}}
    stretches = [*_stretches([(bound[each.pattern], each.stage) for each in instances])]
    parents = [*range(len(instances))]

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    for each in passed:
        if stretches[each.producer] == stretches[each.consumer]:
            low, high = sorted((root(each.producer), root(each.consumer)))
            parents[high] = low
    return [*map(root, range(len(instances)))]


def _stretches(kinds: Sequence[tuple[bool, Stage | None]]) -> Iterator[int]:
    """The index at which each one's stretch begins. One that is not memory-bound is alone."""
    for (is_bound, _), group in groupby(range(len(kinds)), kinds.__getitem__):
        indices = [*group]
        yield from [indices[0]] * len(indices) if is_bound else indices


def _chain(
    members: Sequence[Instance], seconds: Sequence[float], saved_bytes: int, machine: Machine
) -> Chain:
    moved_bytes = sum(sum(map(sum, each.pattern.uses)) for each in members)
    launch = machine.launch_cycles / machine.clock_hz
    working = [max(each - launch, 0) for each in seconds]
    fused = launch + max(sum(working) * (1 - saved_bytes / moved_bytes), min(working))
    return Chain(
        tuple(each.pattern.dispatch.kernel for each in members),
        _main_module(members),
        members[0].stage,
        1,
        sum(seconds),
        moved_bytes,
        saved_bytes,
        max(sum(seconds) - fused, 0),
    )


def _main_module(members: Sequence[Instance]) -> str | None:
    """The one that launches most of them, or else the one that holds them all."""
    modules = Counter(folded(each.module) for each in members)
    module, count = modules.most_common(1)[0]
    if 2 * count > len(members):
        return module
    levels = zip(*((each or "").split(".") for each in modules), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return ".".join(names[0] for names in shared) or module


def _summed(chains: Sequence[Chain]) -> Chain:
    first = chains[0]
    return Chain(
        first.kernels,
        first.module,
        first.stage,
        len(chains),
        sum(each.seconds for each in chains),
        first.moved_bytes * len(chains),
        sum(each.saved_bytes for each in chains),
        sum(each.saved_seconds for each in chains),
    )
