"""A trace of many launches: folding against whole runs, and hand-offs against closed forms."""

import random
from dataclasses import replace

import pytest

import numaloc
from numaloc.cost.step.history import LastUsers
from numaloc.cost.step.live_bytes import Growth, live_bytes
from numaloc.cost.step.ranking import folded
from numaloc.trace.instances import instances_of
from numaloc.trace.model import Lifetime, Operand, Trace

KB = 1 << 10
SMALL = numaloc.load_machine("mi300x").with_fields(
    {"cus_per_die": 2, "l2.size_bytes": "32 KB", "llc.size_bytes": "128 KB"}
    | {"l2.fetches_written_lines": False}
)


def launches(steps):
    """Each step is (module, tensors read, tensor written). A name that starts with W is large."""
    build, tensors, dispatches = numaloc.WorkloadBuilder("fp16"), {}, []
    for module, read, written in steps:
        kernel, names = build.kernel("step", 16, flops=0), {}
        for role, name in (*enumerate(read), ("out", written)):
            if name not in tensors:
                tensors[name] = build.tensor(name, 16, 8192 if name[0] == "W" else 512)
            _, column = kernel.tile(1, tensors[name].shape[1])
            (kernel.store if role == "out" else kernel.load)(tensors[name][kernel.x, column])
            kernel.wait()
            names[name] = str(role)
        (made,) = build.finish().dispatches
        operands = tuple(replace(each, name=names[each.name]) for each in made.operands)
        dispatches.append(replace(made, id=len(dispatches) + 1, operands=operands, module=module))
    return Trace(tuple(dispatches))


def layers(count):
    for layer in range(count):
        yield f"layers.{layer}.up", ["x", f"Wup{layer}"], "h"
        yield f"layers.{layer}.act", ["h"], "a"
        yield f"layers.{layer}.down", ["a", f"Wdown{layer}"], "x"


def simulated_launches(result):
    return sum(run.sampled > 0 for run in result._timeline.runs)


def test_folded_layers_give_what_simulating_them_all_does():
    trace = launches(layers(12))
    result, whole = numaloc.model(trace, SMALL), numaloc.simulate(trace, SMALL).total
    assert numaloc.model(trace, SMALL, exact=True).total.cycles == whole.cycles
    assert result.total.seconds == pytest.approx(whole.seconds, rel=0.03)
    assert result.total.memory.read_bytes == pytest.approx(whole.memory.read_bytes, rel=0.01)
    assert result.total.sampled < 0.2
    assert simulated_launches(result) == simulated_launches(
        numaloc.model(launches(layers(24)), SMALL)
    )
    assert {(each.module, each.launches) for each in result.kernels} == {
        (f"layers.*.{name}", 12) for name in ("up", "act", "down")
    }
    lost = [each.lost_seconds for each in result.kernels]
    assert lost == sorted(lost, reverse=True)
    lost_cycles = result.total.cycles - result.total.unified_cycles
    assert sum(lost) == pytest.approx(lost_cycles / SMALL.clock_hz)


def test_leaving_layers_out_does_not_bring_a_tensor_back_into_the_cache():
    trace = launches([("first", ["Wtied"], "x"), *layers(8), ("last", ["x", "a", "Wtied"], "y")])
    last = next(each for each in numaloc.model(trace, SMALL).kernels if each.module == "last")
    assert last.memory_bytes >= 256 * KB


def test_a_launch_that_finds_its_input_cached_is_not_taken_for_one_that_does_not():
    trace = launches([("cold", ["W"], "x"), ("warm", ["W"], "x")])
    moved = {each.module: each.memory_bytes for each in numaloc.model(trace, SMALL).kernels}
    assert moved["cold"] >= 256 * KB > 4 * moved["warm"]


def test_only_equal_work_shares_a_pattern():
    base, same, other = (
        numaloc.workload("gemm", m=512, n=512, k=64, tile_m=64, window=window).dispatches[0]
        for window in (0, 0, 4)
    )
    first, second, third = instances_of([base, same, other])
    assert first.pattern is second.pattern is not third.pattern


def test_a_chain_saves_what_the_fused_workload_does():
    n, ops = 1 << 14, 5
    (chain,) = numaloc.model(numaloc.workload("elementwise", n=n, ops=ops, fused=False)).chains
    assert (len(chain.kernels), chain.moved_bytes) == (ops, 2 * 3 * ops * n)
    assert chain.moved_bytes - chain.saved_bytes == 2 * (ops + 2) * n
    assert 0 < chain.saved_seconds < chain.seconds


def test_a_chain_still_writes_what_is_read_after_it():
    trace = launches([("a", ["x"], "h"), ("b", ["h"], "y"), ("c", ["h"], "z")])
    heavy = replace(trace.dispatches[2], flops=1 << 40)
    assert numaloc.model(trace).chains[0].saved_bytes == 3 * 16 * KB
    assert numaloc.model(Trace((*trace.dispatches[:2], heavy))).chains[0].saved_bytes == 16 * KB


def test_a_handoff_misses_once_other_bytes_have_pushed_it_out():
    near = [("make", ["x"], "h"), ("use", ["h"], "y")]
    far = [near[0], ("between", ["W0", "W1", "W2"], "z"), near[1]]
    assert not numaloc.model(launches(near), SMALL).handoffs
    (missed,) = numaloc.model(launches(far), SMALL).handoffs
    assert (missed.producer.module, missed.consumer.module) == ("make", "use")
    assert missed.size_bytes == missed.missed_bytes == 16 * KB


def test_last_users_match_a_plain_list():
    rng, users, plain = random.Random(0), LastUsers(), [None] * 100
    for user in range(300):
        operand = Operand("", rng.randrange(80), rng.randint(1, 20))
        found = [each for each, size in users.within(operand) for _ in range(size)]
        assert found == [each for each in plain[operand.base : operand.end] if each is not None]
        users.assign(operand, user)
        plain[operand.base : operand.end] = [user] * operand.size_bytes


def test_live_bytes_grow_with_what_a_step_holds():
    held = [(1000, "weights", 1, 4), (80, "kv_cache", 1, 4), (20, "activations", 2, 2)]
    live = live_bytes([Lifetime(*each) for each in held], [1, 2, 3])
    assert live["activations"].tolist() == [0, 20, 0]
    # Two sequences of ten tokens, in a layer that keeps all and one that keeps the last 30.
    decode = Growth(live, 2, 10, True, [(4, None), (4, 30)])
    assert decode.largest_batch(2000) == 20
    assert decode.largest_tokens(2000) == (2000 - 1020 - 120) // 4
    assert decode.largest_batch(999) == decode.largest_tokens(999) == 0
    assert replace(decode, token_bytes=[(8, 30)]).largest_tokens(2000) is None
    assert replace(decode, is_decode=False).largest_tokens(1200) == 20


@pytest.mark.parametrize(
    ("module", "expected"),
    [("model.layers.17.mlp.fc1", "model.layers.*.mlp.fc1"), ("h.3", "h.*"), ("h.3.0", "h.*.0")],
)
def test_only_the_numbers_of_layers_are_folded(module, expected):
    assert folded(module) == expected


def test_the_report_of_a_trace_has_a_timeline_and_keeps_names_as_text():
    trace = launches([(f"<b>.{n}.part", ["x"], "y") for n in range(3)])
    result = numaloc.model(trace)
    assert result.to_dict()["memory"]["peak_bytes"] is None
    assert "part step" in str(result)
    assert "The whole step" in (page := result.to_html())
    assert "<b>.1" not in page
    with pytest.raises(numaloc.InputError, match="is a trace, whose sizes are fixed"):
        numaloc.model(trace, batch=2)
