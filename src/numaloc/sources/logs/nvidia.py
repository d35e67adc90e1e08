"""What the readers of NVIDIA's traces share: from what they parsed to a Trace."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from numaloc._core.nvidia import AccelSimReader, CuTracerReader, NvbitReader, ParsedDispatch
from numaloc.errors import InputError, LimitError
from numaloc.sources.logs.reading import ReadOptions, damage_warnings
from numaloc.support.units import plural, printable
from numaloc.trace.model import Dispatch, Resources, Trace

_WARP_LANES = 32
_MAX_LISTED = 5


@dataclass
class ParsedLog:
    """What has been read from one file or from many."""

    dispatches: list[Dispatch] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    caveats: Counter[str] = field(default_factory=Counter)

    def extend(self, later: "ParsedLog") -> None:
        self.dispatches += later.dispatches
        self.warnings += later.warnings
        self.caveats += later.caveats

    def to_trace(self, name: str) -> Trace:
        """Dispatches with no global access are left out. If all are, that is an error."""
        warnings = self.warnings + [
            f"{name}: {caveat} ({count:,} in all)" for caveat, count in self.caveats.items()
        ]
        busy = tuple(each for each in self.dispatches if each.records)
        idle = [each for each in self.dispatches if not each.records]
        if idle and not busy:
            causes = "".join(f"; {warning}" for warning in warnings[:_MAX_LISTED])
            raise InputError(
                f"{name} has no global-memory access in {_named(idle)}"
                + (causes or "; check that the kernel was instrumented and ran to its end")
            )
        if idle:
            warnings.append(f"{name}: left out {_named(idle)}, with no global-memory access")
        if len({each.id for each in busy}) < len({each.program for each in busy}):
            warnings.append(
                f"{name}: launch ids repeat, as it holds several processes or runs; each launch is "
                "kept apart, in file order"
            )
        return Trace(busy, name, tuple(warnings))


def parse_log(
    reader: AccelSimReader | CuTracerReader | NvbitReader,
    chunks: Iterable[bytes | memoryview],
    name: str,
    options: ReadOptions,
) -> ParsedLog:
    try:
        for chunk in chunks:
            reader.feed(chunk)
            if options.strict and reader.damage.count:
                break
        parsed = reader.finish()
    except LimitError as error:
        raise LimitError(f"{name}: {error}") from error
    found = ParsedLog(warnings=damage_warnings(name, reader.damage, options.strict))
    for each in parsed:
        found.dispatches.append(_dispatch_of(each))
        found.caveats.update(each.caveats)
    return found


def _dispatch_of(parsed: ParsedDispatch) -> Dispatch:
    header = parsed.header
    return Dispatch(
        id=header.id,
        kernel=header.kernel,
        program=parsed.program,
        resources=Resources(header.warps, _WARP_LANES, header.registers, header.shared_bytes),
        flops=parsed.flops,
        timing_assumed=parsed.flops is None,
        dropped_lanes=parsed.dropped_lanes,
        target=f"sm_{header.sm_version}" if header.sm_version else None,
        origin="log",
    )


def _named(dispatches: list[Dispatch]) -> str:
    if len(dispatches) == 1:
        return f"launch {dispatches[0].id} ({printable(dispatches[0].kernel)})"
    ids = ", ".join(str(each.id) for each in dispatches[:_MAX_LISTED])
    return f"{plural(len(dispatches), 'launch')} ({ids}{', ...' * (len(dispatches) > _MAX_LISTED)})"
