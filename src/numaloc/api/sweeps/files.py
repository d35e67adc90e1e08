"""The files that a point reads: named so that any worker finds them, and stamped for changes."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from numaloc.api.sweeps.grid import Input, Point
from numaloc.sources.workloads.registry import PREFIX

_HASHED_BYTES = 1 << 20


class Files:
    """Rewrites points with absolute paths, and gives each the stamps of its files."""

    def __init__(self) -> None:
        self._inputs: dict[Input, Input] = {}
        self._stamps: dict[str, Any] = {}

    def anchor(self, point: Point) -> Point:
        if point.input not in self._inputs:
            source, parameters = point.input.source, point.input.parameters
            self._inputs[point.input] = Input(
                _anchor(source) if source.startswith(PREFIX) else str(Path(source).absolute()),
                {name: _anchor(value) for name, value in parameters.items()},
            )
        return replace(
            point,
            input=self._inputs[point.input],
            schedule=_anchor(point.schedule),
            placement=tuple(map(_anchor, point.placement)),
        )

    def stamps(self, point: Point, *others: str | None) -> list[Any]:
        specs = [point.input.source, *point.input.parameters.values(), point.schedule, *others]
        names = filter(None, map(_file_in, [*specs, *point.placement]))
        return [self._stamp(name) for name in names]

    def _stamp(self, name: str) -> Any:
        if name not in self._stamps:
            path = Path(name)
            files = sorted(each for each in path.rglob("*") if each.is_file()) or [path]
            self._stamps[name] = [_stamp_file(file) for file in files]
        return self._stamps[name]


def _file_in(spec: object) -> str | None:
    """The path in FILE, FILE.py:FUNCTION, workload:FILE.py:FUNCTION or OPERAND=FILE.py:FUNCTION."""
    if not isinstance(spec, str):
        return None
    for text in (spec.removeprefix(PREFIX), spec.partition("=")[2]):
        for name in (text, text.rpartition(":")[0]):
            # A bare word such as `shared` is a name, even if a file is called that too.
            if not name.replace("-", "").isalpha() and os.path.exists(name):  # noqa: PTH110
                return name
    return None


def _anchor(spec: Any) -> Any:
    if (name := _file_in(spec)) is None:
        return spec
    before, _, after = spec.rpartition(name)
    return f"{before}{Path(name).absolute()}{after}"


def _stamp_file(path: Path) -> list[Any]:
    """A small file counts by content. Hashing all of a large one would cost as much as a point."""
    try:
        status = path.stat()
        with path.open("rb") as stream:
            head = hashlib.sha256(stream.read(_HASHED_BYTES)).hexdigest()
    except OSError as error:
        return [str(path), error.errno]
    return [str(path), head, status.st_size, status.st_size > _HASHED_BYTES and status.st_mtime_ns]
