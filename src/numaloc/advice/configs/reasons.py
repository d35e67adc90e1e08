"""Why a configuration is slower than the fastest, inferred from how their simulations differ."""

from collections.abc import Iterator
from typing import NamedTuple

from numaloc.advice.configs.timing import Timing, balance
from numaloc.cost.roofline import level_label
from numaloc.machines import Machine
from numaloc.trace.model import Resources

# The model cannot tell times that are this close apart, and skips add their own error.
_TIE, _SAMPLED_TIE = 0.02, 0.05
# A cause is named if it can account for this share of the loss.
_LEAST_SHARE = 1 / 3
# More work is blamed only at a level or unit that is at least this busy.
_BUSY = 0.5
_MAX_CAUSES = 2
_UNIT_WORK = {"matrix": "matrix time", "vector": "vector work", "lds": "LDS traffic"}


class Contender(NamedTuple):
    timing: Timing
    resources: Resources
    multiplies_matrices: bool


def why_slower(loser: Contender, winner: Contender, machine: Machine) -> str:
    lost_seconds = loser.timing.seconds - winner.timing.seconds
    tie = _TIE if loser.timing.sampled == winner.timing.sampled == 1 else _SAMPLED_TIE
    if lost_seconds < tie * winner.timing.seconds:
        return "too close to call"
    explained = sorted(_causes(loser.timing, winner.timing, machine), reverse=True)
    causes = [text for seconds, text in explained if seconds >= _LEAST_SHARE * lost_seconds]
    if (loser.resources.spill_bytes_per_lane or 0) > (winner.resources.spill_bytes_per_lane or 0):
        causes.insert(0, "spills registers")
    return ", ".join(causes[:_MAX_CAUSES]) or _symptom(loser.timing, winner.timing)


def _causes(loser: Timing, winner: Timing, machine: Machine) -> Iterator[tuple[float, str]]:
    """Each with the seconds that it can account for."""
    busy = balance(loser.workgroups, machine)
    idle = f"idles {1 - busy:.0%} of the CUs" if loser.workgroups < machine.cus else "uneven tail"
    yield loser.seconds * (1 - busy / balance(winner.workgroups, machine)), idle
    ratio = loser.flops / winner.flops if loser.flops and winner.flops else 1
    yield loser.seconds * (1 - 1 / ratio), f"{_ratio(ratio)} the FLOPs"
    slower = 1 - loser.clock_hz / winner.clock_hz
    yield loser.seconds * slower, f"{slower:.0%} lower clock (power)"
    if loser.replay_seconds >= _BUSY * busy * loser.seconds:
        yield loser.replay_seconds - winner.replay_seconds, "misses the TLB"
    least, strained = _loads(winner, machine), []
    least[_UNIT_WORK["matrix"]] *= ratio  # which is already accounted for
    for name, seconds in _loads(loser, machine).items():
        if least[name] and seconds >= _BUSY * busy * loser.seconds:
            strained.append((seconds - least[name], f"{_ratio(seconds / least[name])} the {name}"))
    if strained:
        yield max(strained)


def _loads(timing: Timing, machine: Machine) -> dict[str, float]:
    """How long each level and unit is busy."""
    levels = {
        f"{level_label(level)} traffic": moved / machine.bytes_per_second(level)
        for level, moved in timing.moved_bytes.items()
    }
    return levels | {_UNIT_WORK[unit]: seconds for unit, seconds in timing.busy_seconds.items()}


def _symptom(loser: Timing, winner: Timing) -> str:
    """Where a wave's added time goes. At a barrier it waits for other waves' loads."""

    def added_seconds(*causes: str) -> float:
        return sum(loser.stall_seconds[each] - winner.stall_seconds[each] for each in causes)

    waiting, queueing = added_seconds("data", "barrier"), added_seconds("memory_issue")
    working = loser.seconds - winner.seconds - waiting - queueing
    if working >= max(waiting, queueing):
        return "computes less efficiently"
    return "waits longer for loads" if waiting >= queueing else "queues to issue its accesses"


def _ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 1.1 else 1}f}x"
