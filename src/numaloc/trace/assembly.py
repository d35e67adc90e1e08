"""From recordings to dispatches: the last step of both the Omniprobe reader and TraceBuilder."""

from collections.abc import Sequence
from dataclasses import dataclass

from numaloc._core import Progress
from numaloc._core.recording import DROP_REASONS, Assembly, Recording
from numaloc.support.progress import run_all, thread_count
from numaloc.trace.model import Dispatch, Resources

UNKNOWN_KERNEL = "unknown"

_BATCHES_PER_THREAD = 16


@dataclass(frozen=True)
class RecordedDispatch:
    id: int
    kernel: str
    recording: Recording
    grid: tuple[int, int, int] | None = None


def assemble_all(
    recorded: Sequence[RecordedDispatch], drop_phantoms: bool, threads: int | None
) -> list[Assembly]:
    """Empties the recordings. A serving trace has many small ones, so threads take batches."""

    def assemble(batch: Sequence[RecordedDispatch], progress: Progress) -> list[Assembly]:
        assemblies = [each.recording.assemble(drop_phantoms, each.grid, progress) for each in batch]
        progress.advance(len(batch))
        return assemblies

    size = len(recorded) // (_BATCHES_PER_THREAD * thread_count(threads)) + 1
    batches = [recorded[at : at + size] for at in range(0, len(recorded), size)]
    done = run_all(assemble, batches, label="finding loops", total=len(recorded), threads=threads)
    return [assembly for batch in done for assembly in batch]


def dropped_lanes(assembly: Assembly) -> dict[str, int]:
    counts = zip(DROP_REASONS, assembly.dropped_lanes, strict=True)
    return {reason: lanes for reason, lanes in counts if lanes}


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
