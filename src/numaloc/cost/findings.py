"""The verdict's sentences on what binds a dispatch, and on where it wastes bytes."""

from collections.abc import Iterator, Mapping

from numaloc.cost.diagnosis import NEGLIGIBLE_SPEEDUP, Diagnosis
from numaloc.cost.misses import LevelMisses
from numaloc.cost.results import DispatchAnalysis
from numaloc.cost.roofline import Roofline, level_label
from numaloc.machines import Machine
from numaloc.support.units import format_bytes, in_words

_NOTABLE_CONFLICTS = 0.25
_NOTABLE_CAPACITY_MISSES = 0.4
_NOTABLE_WASTE = 0.5
_NOTABLE_GROWTH = 4


def findings(dispatch: DispatchAnalysis, machine: Machine) -> Iterator[str]:
    if dispatch.diagnosis:
        yield describe_diagnosis(dispatch.diagnosis)
    if dispatch.misses and dispatch.roofline:
        yield from _conflicts(dispatch.misses, machine)
        if not dispatch.diagnosis or dispatch.diagnosis.bound == "capacity":
            yield from _near_fit(dispatch.misses)
        yield from _sparse_lines(dispatch.roofline, machine)


def limit_label(kind: str, level: str | None) -> str:
    """`compute`, `launch latency`, `L2 capacity`."""
    name = "conflicts" if kind == "conflict" else kind
    return f"{level_label(level)} {name}" if level else name


def describe_diagnosis(diagnosis: Diagnosis) -> str:
    if diagnosis.speedup < NEGLIGIBLE_SPEEDUP:
        return f"No one limit binds: lifting any alone gives at most {diagnosis.speedup:.2f}x."
    chosen = next(
        each
        for each in diagnosis.limits
        if (each.kind, each.speedup) == (diagnosis.bound, diagnosis.speedup)
    )
    where = f" ({level_label(diagnosis.level)})" if diagnosis.level else ""
    name = f"{diagnosis.bound.capitalize()}-bound{where}"
    sentence = f"{name}: {chosen.speedup:.2f}x faster with {chosen.lifted}."
    others = [each for each in diagnosis.limits if each.kind != diagnosis.bound]
    if others and others[0].speedup >= NEGLIGIBLE_SPEEDUP:
        other = others[0]
        label = limit_label(other.kind, other.level)
        if other.speedup > chosen.speedup and other.kind in ("latency", "bandwidth"):
            label = f"the {label} that those misses expose"
        sentence += f" Lifting {label} gives {other.speedup:.2f}x."
    return sentence


def _conflicts(misses: Mapping[str, LevelMisses], machine: Machine) -> Iterator[str]:
    """Each operand once, at the level farthest out, where a miss costs most."""
    named: set[str] = set()
    for name, level in reversed(list(misses.items())):
        crowded = [each for each in level.operands if each.conflict_stride_bytes]
        conflicts = sum(each.conflict for each in crowded)
        if conflicts <= _NOTABLE_CONFLICTS * level.misses or named >= {
            each.name for each in crowded
        }:
            continue
        named |= {each.name for each in crowded}
        strides = dict.fromkeys(format_bytes(each.conflict_stride_bytes or 0) for each in crowded)
        evict = "evict themselves" if crowded[1:] else "evicts itself"
        yield (
            f"{in_words([each.name for each in crowded])} {evict} from the {level_label(name)}: "
            f"a stride of {in_words(list(strides))} crowds few sets, which makes "
            f"{conflicts / level.misses:.0%} of its misses conflicts. Pad the stride by "
            f"{machine.line_bytes} B."
        )


def _near_fit(misses: Mapping[str, LevelMisses]) -> Iterator[str]:
    """Not of the L1, which most kernels outgrow by design."""
    for name, level in reversed(list(misses.items())[1:]):
        is_near = level.size_bytes < level.enough_bytes <= _NOTABLE_GROWTH * level.size_bytes
        if is_near and level.capacity > _NOTABLE_CAPACITY_MISSES * level.misses:
            yield (
                f"It outgrows the {level_label(name)}: {level.capacity / level.misses:.0%} of "
                f"the misses there are capacity misses, and {format_bytes(level.enough_bytes)} "
                f"would be enough where each has {format_bytes(level.size_bytes)}."
            )
            return


def _sparse_lines(roofline: Roofline, machine: Machine) -> Iterator[str]:
    """An operand of whose lines little is used, unless the L1 keeps the rest for later accesses."""
    for operand in roofline.operands:
        flow = operand.levels["l2"]
        wasted_bytes = flow.moved_bytes * (1 - (flow.reuse or 1))
        is_sparse = (operand.line_use or 1) < _NOTABLE_WASTE
        if is_sparse and wasted_bytes > _NOTABLE_WASTE * roofline.levels["l2"].moved_bytes:
            yield (
                f"Accesses to {operand.name} use {operand.line_use:.0%} of each "
                f"{machine.line_bytes} B line, so the L2 moves {1 / (flow.reuse or 1):.1f} times "
                "the bytes that lanes ask for."
            )
