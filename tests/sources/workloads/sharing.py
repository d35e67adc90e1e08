"""Small views of a workload's trace."""

from numaloc.sharing.maps import map_operands
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload


def sharing_of(name, dispatch=0, /, **parameters):
    """Each tensor's `Sharing`, by name."""
    chosen = with_operands(workload(name, **parameters)).dispatches[dispatch]
    return {each.operand.name: each.sharing() for each in map_operands(chosen, threads=1)}
