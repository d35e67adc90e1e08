"""From recordings to dispatches: the last step of both the Omniprobe reader and TraceBuilder."""

from collections.abc import Sequence
from dataclasses import dataclass

from numaloc._core import Progress
from numaloc._core.recording import DROP_REASONS, Assembly, NamedRanges, Recording
from numaloc.support.progress import run_all, thread_count
from numaloc.trace.model import Dispatch, Operand, Resources

UNKNOWN_KERNEL = "unknown"

_BATCHES_PER_THREAD = 16


@dataclass(frozen=True)
class RecordedDispatch:
    id: int
    kernel: str
    recording: Recording
    grid: tuple[int, int, int] | None = None


def assemble_all(
    recorded: Sequence[RecordedDispatch],
    filter_lanes: bool,
    named: Sequence[Operand],
    threads: int | None,
) -> list[Assembly]:
    """Empties the recordings. A serving trace has many small ones, so threads take batches.

    `filter_lanes` drops lanes that seem not to be global, unless a `named` operand holds them.
    """
    ranges = NamedRanges(sorted((each.base, each.end) for each in named))

    def assemble(batch: Sequence[RecordedDispatch], progress: Progress) -> list[Assembly]:
        assemblies = [
            each.recording.assemble(filter_lanes, each.grid, ranges, progress) for each in batch
        ]
        progress.advance(len(batch))
        return assemblies

    size = len(recorded) // (_BATCHES_PER_THREAD * thread_count(threads)) + 1
    batches = [recorded[at : at + size] for at in range(0, len(recorded), size)]
    done = run_all(assemble, batches, label="finding loops", total=len(recorded), threads=threads)
    return [assembly for batch in done for assembly in batch]


def dropped_lanes(assembly: Assembly) -> dict[str, int]:
    counts = zip(DROP_REASONS, assembly.dropped_lanes, strict=True)
    return {reason: lanes for reason, lanes in counts if lanes}


def doubts_of(assembly: Assembly) -> list[str]:
    """A warning for each way in which the filter on lanes may have erred."""
    dropped = dropped_lanes(assembly)
    doubts = {
        "some records have one address 2 to 4 GB below their other lanes. It was kept, but if "
        "those lanes were masked it is a phantom, and the sharing at that address is not real": (
            assembly.doubtful_kept_records
        ),
        "lanes 2 to 4 GB below the others were left out as the phantoms of masked lanes, but a "
        "gather over a large tensor looks the same. To keep them, name that tensor in --operands": (
            assembly.doubtful_dropped_lanes
        ),
        "lanes with addresses below 4 GB were left out. They are null pointers, or buffer "
        "accesses whose base the tracer lost, in which case real traffic is missing": (
            dropped.get("below_4gb")
        ),
        "lanes with addresses past 2^47 that are neither LDS nor scratch were left out. If they "
        "are real, name their tensor in --operands": dropped.get("outside"),
    }
    return [doubt for doubt, count in doubts.items() if count]


def to_dispatch(
    recorded: RecordedDispatch, assembly: Assembly, lanes_per_wave: int = 64
) -> Dispatch | None:
    """None if no lane was left."""
    program = assembly.take_program()
    if program is None:
        return None
    return Dispatch(
        recorded.id,
        recorded.kernel,
        program,
        resources=Resources(assembly.waves_per_workgroup, lanes_per_wave),
        timing_assumed=True,
        dropped_lanes=dropped_lanes(assembly),
        origin="log",
    )
