"""Miss classes and curves, against a plain model of the caches and against closed forms."""

import random
from collections import Counter, defaultdict
from itertools import combinations, groupby

import pytest

import numaloc
from numaloc.cost import explanation
from numaloc.trace.model import Operand, Operation, Trace
from tests.programs import Access, accesses_of, dispatch_of

BASE, LINE = 1 << 40, 128
KB, MB = 1 << 10, 1 << 20
MODULO = numaloc.load_machine("mi300x").with_fields({"l2.hashed": False, "atomics": None})
OPERANDS = (Operand("low", BASE, 24 * LINE), Operand("high", BASE + 24 * LINE, 1 << 20))


class PlainCache:
    """A set-associative LRU cache beside a list of all the lines, most recent first."""

    def __init__(self, lines, ways):
        self.lines, self.ways = lines, ways
        self.flush()

    def flush(self):
        self.sets, self.stack = defaultdict(list), []

    def look_up(self, line, allocates):
        """Returns the miss's class, or None for a hit, and the lines needed to hit."""
        ways = self.sets[line % (self.lines // self.ways)]
        hit = line in ways
        if hit or allocates:
            ways[:] = [line, *(each for each in ways if each != line)][: self.ways]
        needed = self.stack.index(line) + 1 if line in self.stack else None
        if allocates or (needed and needed <= self.lines):
            self.stack = [line, *(each for each in self.stack if each != line)]
        if hit:
            return None, needed
        if needed is None:
            return "compulsory", needed
        return "capacity" if needed > self.lines else "conflict", needed


def plain_lookups(dispatch, l1, l2):
    """(level, operand, class, lines needed) for one wave; the L1 writes through."""
    for access in accesses_of(dispatch):
        is_write = access.operation != Operation.READ
        for line in sorted({address // LINE for address in access.addresses}):
            operand = "low" if line * LINE < OPERANDS[0].end else "high"
            missed, needed = l1.look_up(line, allocates=not is_write)
            yield "l1", operand, missed, needed
            if missed or is_write:
                yield "l2", operand, *l2.look_up(line, allocates=True)


def random_dispatch(rng, number):
    def access():
        first, stride, span = rng.randrange(40), rng.choice([1, 1, 3, 8, 16]), rng.choice([4, 30])
        lines = (first + stride * rng.randrange(span) for _ in range(rng.randint(1, 6)))
        operation = rng.choices(list(Operation), [8, 2, 1])[0]
        return Access(0, tuple(BASE + LINE * line for line in lines), 4, operation)

    return dispatch_of((access() for _ in range(400)), id=number, operands=OPERANDS)


@pytest.mark.parametrize("seed", range(8))
def test_classes_and_curves_match_a_plain_model(seed):
    rng = random.Random(seed)
    l1, l2 = PlainCache(8, rng.choice([1, 2, 8])), PlainCache(rng.choice([64, 68]), 4)
    is_l2_flushed = seed % 2 == 0
    machine = MODULO.with_fields(
        {"l1.size_bytes": l1.lines * LINE, "l1.ways": l1.ways, "l2.flushed": is_l2_flushed}
        | {"l2.size_bytes": l2.lines * LINE, "l2.ways": l2.ways}
    )
    trace = Trace(tuple(random_dispatch(rng, number) for number in range(2)))
    result = numaloc.analyze(trace, machine, counts_only=seed < 4)

    for dispatch, analysed in zip(trace.dispatches, result.dispatches, strict=True):
        lookups = list(plain_lookups(dispatch, l1, l2))
        classes = Counter(each[:3] for each in lookups)
        for name, cache in (("l1", l1), ("l2", l2)):
            level = analysed.misses[name]
            assert level.sampled_share == 1
            for operand in level.operands:
                for kind in ("compulsory", "capacity", "conflict"):
                    assert getattr(operand, kind) == classes[name, operand.name, kind]
            needs = [needed or 1 << 30 for at, _, _, needed in lookups if at == name]
            assert cache.lines * LINE in level.curve.sizes_bytes
            for size_bytes in level.curve.sizes_bytes:
                misses = sum(needed * LINE > size_bytes for needed in needs)
                assert level.curve.at(size_bytes) == pytest.approx(misses / len(needs))
            tolerated = int(1.05 * level.compulsory)
            enough_bytes = sorted(needs, reverse=True)[tolerated] * LINE
            assert enough_bytes <= level.enough_bytes <= enough_bytes * 9 / 8
        l1.flush()
        if is_l2_flushed:
            l2.flush()


def fewest_misses(lines, capacity):
    """Tries every choice of what to keep, the line that just came included."""
    best = {frozenset(): 0}
    for line in lines:
        after = {}
        for held, misses in best.items():
            offered = held | {line}
            for kept in map(frozenset, combinations(offered, min(len(offered), capacity))):
                after[kept] = min(after.get(kept, len(lines)), misses + (line not in held))
        best = after
    return min(best.values())


@pytest.mark.parametrize("seed", range(12))
def test_optimal_misses_match_an_exhaustive_search(seed):
    rng = random.Random(seed)
    l2, llc = PlainCache(rng.randint(1, 3), 1), rng.randint(2, 5)
    machine = MODULO.with_fields(
        {"partitions": 1, "l1.size_bytes": LINE, "l1.ways": 1}
        | {"l2.size_bytes": l2.lines * LINE, "l2.ways": 1}
        | {"llc.size_bytes": llc * LINE, "llc.ways": llc}
    )
    lines = [line for line, _ in groupby(rng.choices(range(8), range(1, 9), k=80))]
    dispatch = dispatch_of(Access(0, (BASE + LINE * line,), 4, Operation.READ) for line in lines)
    misses = numaloc.analyze(Trace((dispatch,)), machine, diagnose=True).dispatches[0].misses
    beyond_l2 = [line for line in lines if l2.look_up(BASE // LINE + line, allocates=True)[0]]
    assert misses["l1"].optimal_misses is None
    assert misses["l2"].optimal_misses == fewest_misses(lines, l2.lines) < misses["l2"].misses
    assert misses["llc"].optimal_misses == fewest_misses(beyond_l2, llc)


@pytest.mark.parametrize("exact_lookups", [1 << 20, 1 << 11])
def test_the_best_that_a_sweep_can_do_is_to_keep_what_fits(monkeypatch, exact_lookups):
    monkeypatch.setattr(explanation, "DIAGNOSIS_EXACT_LOOKUPS", exact_lookups)
    machine = MODULO.with_fields({"l2.size_bytes": 512 * KB})
    trace = numaloc.workload("cyclic-sweep", size_bytes=768 * KB, passes=4)
    l2 = numaloc.analyze(trace, machine, diagnose=True).dispatches[0].misses["l2"]
    assert l2.misses == 4 * 768 * KB // LINE
    assert (l2.sampled_share == 1) == (exact_lookups > l2.misses)
    error = 0.05 * (l2.sampled_share < 1)
    assert l2.optimal_misses == pytest.approx((768 + 3 * 256) * KB // LINE, rel=error)
    assert sweep(machine, size_bytes=768 * KB).misses["l2"].optimal_misses is None


def sweep(machine=MODULO, **parameters):
    trace = numaloc.workload("cyclic-sweep", **parameters)
    return numaloc.analyze(trace, machine, counts_only=True).dispatches[0]


def classes_of(level):
    return level.compulsory, level.capacity, level.conflict


def test_a_sweep_that_just_fits_misses_only_once():
    level = sweep(size_bytes=4 * MB, passes=2).misses["l2"]
    assert classes_of(level) == (4 * MB // LINE, 0, 0)
    assert (level.curve.at(4 * MB - 1), level.curve.at(4 * MB)) == (1, 0.5)
    assert level.enough_bytes == 4 * MB


@pytest.mark.parametrize(("workgroups", "passes"), [(1, 4), (8, 6)])
def test_a_sample_finds_the_size_that_a_sweep_needs(workgroups, passes):
    dispatch = sweep(size_bytes=4400 * KB, passes=passes, workgroups=workgroups)
    level, lines = dispatch.misses["l2"], workgroups * 4400 * KB // LINE
    assert level.sampled_share < 0.7
    assert level.misses == dispatch.simulation.levels["l2"].misses == passes * lines
    assert classes_of(level) == pytest.approx((lines, (passes - 1) * lines, 0), rel=0.01)
    assert level.enough_bytes == 4.5 * MB  # sizes step by eighths of an octave
    assert any("outgrows the L2" in each and "4.5 MB" in each for each in dispatch.verdict)


@pytest.mark.parametrize("machine", ["mi300x", "mcm4", "h100"])
def test_a_sample_agrees_with_following_every_lookup(machine, monkeypatch):
    trace = numaloc.workload("softmax", rows=320, variant="three-pass", columns=24576)
    sampled = numaloc.analyze(trace, machine, counts_only=True).dispatches[0]
    monkeypatch.setattr(explanation, "EXACT_LOOKUPS", 1 << 40)
    exact = numaloc.analyze(trace, machine, counts_only=True).dispatches[0]
    for name, level in sampled.misses.items():
        truth = exact.misses[name]
        assert level.sampled_share < truth.sampled_share == 1
        assert level.misses == truth.misses == exact.simulation.levels[name].misses
        assert classes_of(level) == pytest.approx(classes_of(truth), abs=0.03 * truth.misses)
        assert level.enough_bytes == pytest.approx(truth.enough_bytes, rel=0.15)


def test_a_power_of_two_stride_evicts_itself_and_padding_mends_it():
    places, passes = 512, 8
    crowded = sweep(size_bytes=places * 64 * KB, stride_bytes=64 * KB, passes=passes)
    (buffer,) = crowded.misses["l2"].operands
    assert classes_of(buffer) == (places, 0, (passes - 1) * places)
    assert buffer.conflict_stride_bytes == 64 * KB
    assert any("buffer evicts itself from the L2: a stride of 64 KB" in s for s in crowded.verdict)

    stride_bytes = 64 * KB + LINE
    padded = sweep(size_bytes=places * stride_bytes, stride_bytes=stride_bytes, passes=passes)
    assert classes_of(padded.misses["l2"]) == (places, 0, 0)
    assert not any("evicts" in each for each in padded.verdict)


def test_a_hashed_cache_is_not_crowded_by_a_stride():
    assert sweep("mi300x", size_bytes=32 * MB, stride_bytes=64 * KB).misses["l2"].conflict == 0


@pytest.mark.parametrize("passes", [4, 4096])
def test_the_stride_of_a_loop_is_found_however_long_it_runs(passes):
    trace = numaloc.workload(
        "pointer-chase", size_bytes=32 * MB, stride_bytes=MB // 4, passes=passes
    )
    (chain,) = numaloc.analyze(trace, MODULO, counts_only=True).dispatches[0].misses["l2"].operands
    assert classes_of(chain) == (128, 0, 128 * (passes - 1))
    assert chain.conflict_stride_bytes == MB // 4


def test_the_tile_that_evicts_itself_is_told_from_its_neighbour():
    def tile(base, pitch_bytes):
        rows = (base + row * pitch_bytes for row in range(64))
        return [Access(0, tuple(range(row, row + LINE, 16)), 16) for row in rows]

    operands = (Operand("even", BASE, 32 * MB), Operand("padded", BASE + 32 * MB, 32 * MB))
    records = 4 * (tile(BASE, MB // 4) + tile(BASE + 32 * MB + LINE, MB // 4 + LINE))
    machine = MODULO.with_fields({"l1.size_bytes": 8 * KB})
    result = numaloc.analyze(Trace((dispatch_of(records, operands=operands),)), machine)
    even, padded = result.dispatches[0].misses["l2"].operands
    assert (even.conflict, even.conflict_stride_bytes) == (3 * 64, MB // 4)
    assert (padded.conflict, padded.conflict_stride_bytes) == (0, None)
