"""Short texts that the terminal and the HTML report spell alike."""

from typing import TYPE_CHECKING

from numaloc.sharing.results import OperandAnalysis
from numaloc.support.units import format_bytes

if TYPE_CHECKING:
    from numaloc.report.study_cases import StudyOperand, StudyOrdering


def direction_label(operand: OperandAnalysis) -> str:
    return "r" * bool(operand.reads.unique_bytes) + "w" * bool(operand.writes.unique_bytes)


def sharing_label(operand: OperandAnalysis) -> str:
    if operand.sharing != "partial":
        return operand.sharing
    axes = operand.subgroups.axes
    return f"partial, {operand.subgroup_size:,}" + (f" on {axes}" if axes else "")


def study_footprint_label(operand: "StudyOperand") -> str | None:
    if operand.study_footprint_bytes is None:
        return None
    size = format_bytes(operand.study_footprint_bytes)
    return f"{'+'.join(operand.study_operands)} {size}" if operand.study_operands[1:] else size


def ordering_label(ordering: "StudyOrdering") -> str:
    claim = f"{ordering.higher} above {ordering.lower}"
    if ordering.compared > 1:
        return f"{claim}: holds at {ordering.held} of {ordering.compared} sizes"
    return f"{claim}: {'holds' if ordering.held else 'does not hold'}"


def setting_label(name: str, value: object) -> str | None:
    """The value of a sweep's setting."""
    if value is None:
        return None
    # Rounded sizes could make two points look the same.
    if name.endswith("_bytes") and isinstance(value, int) and value and value % 1024 == 0:
        power = max(each for each in range(4) if value % 1024**each == 0)
        return f"{value // 1024**power} {' KMG'[power]}B"
    return str(value).removeprefix("workload:")
