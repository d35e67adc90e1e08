"""`numaloc model`: a step's time by kernel, what passes between kernels, and its memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from numaloc.cost.capacity import describe_spill
from numaloc.cost.simulation.results import Simulation
from numaloc.cost.step.exchanges import Chain, Endpoint, MissedHandoff
from numaloc.cost.step.live_bytes import Memory
from numaloc.cost.step.ranking import KernelCost, rank_kernels
from numaloc.cost.step.results import Checkpointing, StepCost, Timeline
from numaloc.machines import Machine
from numaloc.report.blocks import Block, Column, Note, OnPage, Report, Section, Table, Tile, Verdict
from numaloc.report.charts.shapes import Columns
from numaloc.report.charts.timeline import timeline_figures
from numaloc.report.values import Cell, count, duration, number, percent, short_name, size, times
from numaloc.sources.torch.hugging_face.options import StepOptions
from numaloc.support.units import in_words, plural
from numaloc.trace.instances import instances_of
from numaloc.trace.model import Trace

_TERMINAL_KERNELS, _TERMINAL_ROWS, _PAGE_ROWS = 10, 4, 60
_NOTABLE_SHARE = 0.01
_LISTED_KERNELS = 3
_PHASES = {"decode": "A decode step", "prefill": "A prefill", "train": "A training pass"}
_STAGES = {"backward": " bwd", "recompute": " again"}


def describe_step(
    cost: StepCost,
    timeline: Timeline,
    source: str,
    machine: Machine,
    step: StepOptions | None,
    tokens_per_second: float | None,
    trade: Checkpointing | None,
) -> Report:
    facts = [f"on {machine.name}", plural(cost.launches, "launch")]
    if step:
        facts.insert(1, f"{step.phase}, {step.batch:,} x {plural(step.tokens, 'token')}")
    if modelled := sum(each.launches for each in cost.kernels if each.origin == "modelled"):
        facts.append("all modelled" if modelled == cost.launches else f"{modelled:,} modelled")
    sentences = [
        *_time(cost, _PHASES[step.phase] if step else "The trace", tokens_per_second),
        *_fusion(cost),
        *_memory(cost.memory, step),
        *(_trade(trade, cost) if trade else ()),
    ]
    blocks: list[Block] = [
        Verdict(sentences, [*_tiles(cost, tokens_per_second)]),
        *_ranking(cost.kernels, timeline),
    ]
    if cost.handoffs:
        blocks.append(
            Section("Hand-offs that miss the L2", [_handoffs(cost.handoffs)], "simulated")
        )
    if cost.chains:
        blocks.append(Section("Chains to fuse", [_chains(cost.chains)], "time saved is estimated"))
    return Report("model", PurePath(source).name or source, facts, blocks)


def kernels_by_module(trace: Trace, runs: Sequence[Simulation]) -> Iterator[Block]:
    """For the other commands' reports, where a trace knows its modules. It must have operands."""
    if runs and runs[0].cycles and any(each.module for each in trace.dispatches):
        instances = instances_of(trace.dispatches)
        timeline = Timeline(instances, runs, trace.lifetimes)
        yield from _ranking(rank_kernels(instances, runs), timeline)
        yield Note("`numaloc model` adds hand-offs, chains to fuse and the memory by role.")


def _ranking(kernels: Sequence[KernelCost], timeline: Timeline) -> Iterator[Block]:
    labels = [_label(each).text for each in kernels]
    detail = "simulated; by the time lost against a chip with one L2 and no links"
    yield Section("Kernels", [_kernels(kernels)], detail)

    def figures() -> Iterator[Block]:
        drawn = timeline_figures(timeline, labels, kernels)
        yield Section("Timeline", [Columns([each]) for each in drawn])

    yield OnPage(figures)


def _tiles(cost: StepCost, tokens_per_second: float | None) -> Iterator[Tile]:
    whole, capacity = cost.total, cost.memory.capacity
    yield Tile("Time", duration(whole.seconds or 0), plural(cost.launches, "launch"), True)
    if tokens_per_second:
        yield Tile("Tokens a second", number(tokens_per_second), "over the whole batch", True)
    if whole.chiplet_cost:
        yield Tile("Chiplet cost", times(whole.chiplet_cost), "against a unified chip", True)
    name = "Working set" if cost.memory.peak_bytes is None else "Peak memory"
    yield Tile(name, size(capacity.working_set_bytes), f"of {size(capacity.memory_bytes)}")


def _time(cost: StepCost, subject: str, tokens_per_second: float | None) -> Iterator[str]:
    seconds, traffic = cost.total.seconds or 0, cost.total.memory
    rate = f", or {number(tokens_per_second)} tokens a second" if tokens_per_second else ""
    yield (
        f"{subject} takes {duration(seconds)}{rate}, simulated. It reads "
        f"{size(traffic.read_bytes)} from memory and writes {size(traffic.written_bytes)}."
    )
    longest = max(cost.kernels, key=lambda each: each.seconds)
    if cost.kernels[1:] and seconds:
        yield f"{_named(longest)} takes longest: {percent(longest.seconds / seconds)} of the time."
    if cost.lost_seconds <= _NOTABLE_SHARE * seconds:
        yield f"The chiplets cost under {percent(_NOTABLE_SHARE)} of the time."
        return
    worst, share = cost.kernels[0], cost.lost_seconds / seconds
    yield (
        f"The chiplets cost {duration(cost.lost_seconds)} ({percent(share)}). "
        f"{_named(worst)} loses most: {duration(worst.lost_seconds)}."
    )


def _named(kernel: KernelCost) -> str:
    stage = f" ({kernel.stage})" if kernel.stage in _STAGES else ""
    return kernel.kernel + (f" in {kernel.module}" if kernel.module else "") + stage


def _fusion(cost: StepCost) -> Iterator[str]:
    seconds = cost.total.seconds or 0
    if seconds - cost.fused_seconds > _NOTABLE_SHARE * seconds:
        launches = sum(each.count * (len(each.kernels) - 1) for each in cost.chains)
        yield (
            f"Fusing its memory-bound chains would spare {plural(launches, 'launch')} and "
            f"{size(sum(each.saved_bytes for each in cost.chains))} of loads and stores, for an "
            f"estimated {duration(cost.fused_seconds)} in all."
        )


def _memory(memory: Memory, step: StepOptions | None) -> Iterator[str]:
    if memory.peak_bytes is None:
        yield from describe_spill(memory.capacity)
        return
    parts = {
        "weights": memory.weight_bytes,
        "KV cache": memory.kv_cache_bytes,
        "activations left by the forward pass": memory.activation_bytes,
        "gradients": memory.gradient_bytes,
    }
    if known := [
        f"{size(size_bytes)} of {name}" for name, size_bytes in parts.items() if size_bytes
    ]:
        yield f"It holds {in_words(known)}."
    if memory.capacity.fits:
        room = size(memory.capacity.memory_bytes)
        yield f"Its peak, {size(memory.peak_bytes)}, fits the device's {room}."
    yield from describe_spill(memory.capacity, "Its peak")
    if step and (memory.largest_batch or memory.largest_tokens):
        most = memory.largest_tokens
        limits = [f"a batch of {memory.largest_batch:,} at this length"] * bool(
            memory.largest_batch
        )
        limits += [f"{plural(most, 'token')} at this batch"] if most else []
        yield f"The most that fits, by scaling this step, is {', or '.join(limits)}."


def _trade(trade: Checkpointing, cost: StepCost) -> Iterator[str]:
    yield (
        f"Checkpointing cuts the activations from {size(trade.stored_activation_bytes)} to "
        f"{size(cost.memory.activation_bytes or 0)}, and the peak from "
        f"{size(trade.stored_peak_bytes)} to {size(cost.memory.peak_bytes or 0)}. It adds "
        f"{duration(trade.added_seconds)} ({percent(trade.added_seconds / trade.stored_seconds)})."
    )


def short_label(text: str) -> str:
    """Of a module and a kernel, the parts that tell it from others in the same model."""
    own = text.rpartition("*.")[2].removeprefix("model.")
    return short_name(own.replace("aten::", "").replace("scaled_dot_product_", "")).text


def _label(each: KernelCost | Endpoint) -> Cell:
    text = f"{each.module or ''} {each.kernel}".strip() + _STAGES.get(each.stage or "", "")
    tip = "\n".join(filter(None, [each.kernel, each.module, each.stage]))
    return Cell(short_label(text), tip)


def _shapes(kernel: KernelCost) -> Cell | None:
    known = {name: "x".join(map(str, shape)) for name, shape in kernel.shapes.items() if shape}
    if not known:
        return None
    largest = sorted(known, key=lambda name: -math.prod(kernel.shapes[name] or ()))
    inputs = [name for name in known if name in largest[:3] and name != "out"][:2] or largest[:1]
    return Cell(
        ", ".join(dict.fromkeys(known[name] for name in inputs)),
        "\n".join(f"{name} {text}" for name, text in known.items()),
    )


def _signed(seconds: float) -> Cell:
    cell = duration(abs(seconds))
    return Cell(f"-{cell}", f"-{cell.tip}") if seconds < 0 else cell


def _kernels(kernels: Sequence[KernelCost]) -> Table:
    whole = sum(each.seconds for each in kernels) or 1
    is_mixed = len({each.origin for each in kernels}) > 1
    columns = [
        Column("kernel", [_label(each) for each in kernels], tip="After its module, in any layer"),
        Column("origin", [each.origin if is_mixed else None for each in kernels]),
        Column("shapes", [_shapes(each) for each in kernels]),
        Column("launches", [each.launches for each in kernels], count),
        Column(
            "time",
            [replace(duration(x.seconds), share=x.seconds / whole) for x in kernels],
            duration,
        ),
        Column("lost", [each.lost_seconds for each in kernels], _signed, "Time less unified time"),
        Column("memory", [each.memory_bytes for each in kernels], size, page_only=True),
        Column("L2 hits", [each.l2_hit_rate for each in kernels], percent, page_only=True),
    ]
    return Table(columns, "more kernel", _TERMINAL_KERNELS, _PAGE_ROWS)


def _handoffs(handoffs: Sequence[MissedHandoff]) -> Table:
    columns = [
        Column("from", [_label(each.producer) for each in handoffs]),
        Column("to", [_label(each.consumer) for each in handoffs]),
        Column("times", [each.count for each in handoffs], count, page_only=True),
        Column("handed", [each.size_bytes for each in handoffs], size),
        Column("L2 fetches", [each.missed_bytes for each in handoffs], size, "Of all dies"),
        Column("from memory", [each.memory_bytes for each in handoffs], size, page_only=True),
    ]
    return Table(columns, "smaller hand-off", _TERMINAL_ROWS, _PAGE_ROWS)


def _chains(chains: Sequence[Chain]) -> Table:
    def kernels(chain: Chain) -> Cell:
        names = [each.removeprefix("aten::") for each in chain.kernels]
        listed = [name for name, _ in Counter(names).most_common(_LISTED_KERNELS)]
        more = " ..." * (len(set(names)) > len(listed))
        return Cell(short_name(f"{len(names)}: {', '.join(listed)}{more}").text, ", ".join(names))

    modules = [
        Cell(short_label(x.module + _STAGES.get(x.stage or "", "")), x.module) if x.module else None
        for x in chains
    ]
    columns = [
        Column("module", modules),
        Column("kernels", [kernels(each) for each in chains]),
        Column("times", [each.count for each in chains], count, page_only=True),
        Column("time", [each.seconds for each in chains], duration),
        Column("moved", [each.moved_bytes for each in chains], size, page_only=True),
        Column("bytes saved", [each.saved_bytes for each in chains], size),
        Column("time saved", [each.saved_seconds for each in chains], duration),
    ]
    return Table(columns, "smaller chain", _TERMINAL_ROWS, _PAGE_ROWS)
