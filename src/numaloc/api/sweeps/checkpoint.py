"""Finished points, kept so that a sweep can resume.

The file is JSON lines: a header, then one line for each point, under a hash of all that the point's
result depends on. Lines are only ever appended, so a crash can lose the last one at most.
"""

import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from numaloc.errors import InputError, NumalocError
from numaloc.report.sweep_rows import Metrics
from numaloc.support.files import StrPath

FORMAT = 1
_KIND = "numaloc sweep points"
_MAX_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Outcome:
    """What a point gives: `metrics` or an `error`, and what to print beside them.

    `preset` is the machine that the trace's target chose, where the sweep named none.
    """

    metrics: Metrics | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    preset: str | None = None


class _Header(msgspec.Struct):
    kind: str
    format: int


class _Line(msgspec.Struct):
    key: str
    metrics: Metrics
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    preset: str | None = None


def key_of(*dependencies: object) -> str:
    return hashlib.sha256(repr(dependencies).encode()).hexdigest()[:32]


class Checkpoint:
    """Failed points are not kept, so they are tried again. Threads may `save` at once."""

    def __init__(self, path: StrPath) -> None:
        self._path, self._lock = Path(path), threading.Lock()
        self.finished: dict[str, Outcome] = {}
        if not self._path.is_file() or self._path.stat().st_size == 0:
            self._append(_Header(_KIND, FORMAT))
            return
        try:
            with self._path.open("rb") as stream:
                self._check_header(stream.readline(_MAX_HEADER_BYTES))
                for text in stream:
                    # A line that a crash cut short is a point to run again.
                    with suppress(ValueError, msgspec.DecodeError):
                        line = msgspec.json.decode(text, type=_Line)
                        self.finished[line.key] = Outcome(
                            line.metrics, None, line.warnings, line.assumptions, line.preset
                        )
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error

    def save(self, key: str, outcome: Outcome) -> None:
        if outcome.metrics is not None:
            self._append(
                _Line(key, outcome.metrics, outcome.warnings, outcome.assumptions, outcome.preset)
            )

    def _check_header(self, text: bytes) -> None:
        header = None
        with suppress(ValueError, msgspec.DecodeError):
            header = msgspec.json.decode(text.decode("utf-8-sig"), type=_Header)
        if header is None or header.kind != _KIND:
            raise InputError(f"{self._path} is not a sweep's checkpoint; name a new file for that")
        if header.format != FORMAT:
            raise InputError(
                f"{self._path} has format {header.format}, and this numaloc reads format {FORMAT}; "
                "upgrade numaloc, or name a new file"
            )

    def _append(self, line: _Header | _Line) -> None:
        try:
            with self._lock, self._path.open("a+b") as stream:
                stream.seek(max(stream.tell() - 1, 0))
                ending = b"" if stream.read(1) in (b"", b"\n") else b"\n"
                stream.write(ending + msgspec.json.encode(line) + b"\n")
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise NumalocError(f"cannot write {self._path}: {error.strerror}") from error
