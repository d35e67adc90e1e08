"""What all readers share: their options, and how they report damage."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from numaloc._core.readers import DamageTally
from numaloc.errors import InputError
from numaloc.sources.logs.source import Source
from numaloc.support.units import plural, printable
from numaloc.trace.model import Operand, Selection


class NotATraceError(InputError):
    """The file is of some other kind. In a folder of logs it is passed over."""


class NoAddressesError(NotATraceError):
    """It is a tracer's output, but not one that numaloc can use."""


@dataclass(frozen=True)
class ReadOptions:
    """A reader may leave out the dispatches that `selection` does not want, even all of them.

    It drops no lane that lies in one of `operands`, which the user named.
    """

    selection: Selection = field(default_factory=Selection)
    strict: bool = False
    threads: int | None = None
    operands: tuple[Operand, ...] = ()


def damage_warnings(name: str, damage: DamageTally, strict: bool) -> list[str]:
    """No warning or one; under `strict`, an error in its place."""
    if not damage.count:
        return []
    (line, reason), *others = damage.earliest
    if strict:
        raise InputError(
            f"{name}, line {line}: damaged record: {printable(reason)}. "
            "Without --strict it is left out with a warning"
        )
    text = f"{name}: left out {plural(damage.count, 'damaged record')}"
    text += f"; line {line}: {printable(reason)}"
    if others:
        text += f"; also line{'s' * (len(others) > 1)} {', '.join(str(at) for at, _ in others)}"
    return [text + " and more" * (damage.count > len(damage.earliest))]


def archive_warnings(source: Source, strict: bool) -> list[str]:
    """The same for a cut or damaged archive. Call it once the source has been read."""
    if source.fault is None:
        return []
    if strict:
        raise InputError(
            f"{source.name}: {source.fault}. Without --strict the part before that is read"
        )
    return [f"{source.name}: {source.fault}; only the part before that was read"]


def natural_order(path: Path) -> list[int | str]:
    """A sort key that puts run-2.log before run-10.log."""
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]
