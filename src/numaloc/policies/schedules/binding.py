"""Binds whole rows of the grid to a die, or whole columns, whichever suits the largest operand.

From LADM it takes the two bindings, round-robin where neither is better, and letting the largest
tensor decide. LADM classifies index expressions in the compiler; this measures the trace.
placements/binding.py is the other half.
"""

from numaloc.policies.dealing import closed_form_schedule
from numaloc.policies.grouping import MAX_IMBALANCE_GROWTH, imbalance
from numaloc.policies.plan import Placement, Schedule
from numaloc.policies.survey import DispatchSurvey
from numaloc.trace.remaps import Bands, DieChunks, Remap


def binding(surveyed: DispatchSurvey) -> Schedule:
    machine = surveyed.machine
    blocks = DieChunks(dealt=machine.dispatch_chunk)
    by_rows, by_columns, dealt = (
        closed_form_schedule("binding", surveyed.dispatch, machine, Remap(steps))
        for steps in ((blocks,), (blocks, Bands(surveyed.columns)), ())
    )
    if not surveyed.maps:
        return dealt
    largest = max(surveyed.maps, key=lambda each: each.operand.size_bytes)
    anywhere = Placement.interleaved(machine.partitions, machine.interleave_bytes).native()

    def local_bytes(schedule: Schedule) -> int:
        locality = largest.locality(schedule.partitions(machine.dies_per_partition), anywhere)
        return locality.pinned.get(machine.interleave_bytes, 0)

    # Where many workgroups exit at once, a binding can leave all the work to one die.
    limit = MAX_IMBALANCE_GROWTH * imbalance(surveyed, dealt)
    balanced = (each for each in (by_rows, by_columns, dealt) if imbalance(surveyed, each) <= limit)
    return max(balanced, key=local_bytes)
