"""A serving trace repeats its launches. Repeats that share one Program share its analysis too."""

from collections.abc import Hashable, Iterable, Iterator

from numaloc._core.trace import Program

_SAMPLED_OPS = 16


def shared_programs(programs: Iterable[Program]) -> Iterator[Program]:
    """Each program, or an earlier one that equals it.

    Only those with the same sample of ops are compared, so distinct programs cost little.
    """
    latest: dict[Hashable, Program] = {}
    for program in programs:
        ops = program.columns["ops"]
        key = program.grid, program.num_records, ops[:: len(ops) // _SAMPLED_OPS + 1].tobytes()
        if not latest.setdefault(key, program).equals(program):
            latest[key] = program
        yield latest[key]
