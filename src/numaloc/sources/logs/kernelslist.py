"""A run of Accel-Sim's tracer: a kernelslist file, or the folder that holds it and the kernels."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from numaloc._core import Progress
from numaloc._core.trace import ADDRESS_LIMIT
from numaloc.errors import InputError
from numaloc.sources.logs import accelsim
from numaloc.sources.logs.nvidia import ParsedLog
from numaloc.sources.logs.reading import ReadOptions, archive_warnings, natural_order
from numaloc.sources.logs.source import Source, open_source
from numaloc.support.progress import run_all
from numaloc.support.units import plural, printable
from numaloc.trace.model import Operand, Selection, Trace
from numaloc.trace.operands_file import OperandIndex

_KERNEL_FILE = re.compile(r"(?P<stem>kernel[^/]*?)\.trace[gz]?(?:\.(?:xz|gz|zst))?")
_BUFFER = re.compile(r"(MemcpyHtoD|cudaMalloc)\w*, *(0x[0-9a-fA-F]{1,16}), *([0-9]{1,20})(?:,.*)?")
_FIRST_LINE = re.compile(
    rb"\s*+(?:#.*+\s*+)*+(?:(?:Memcpy|cudaMalloc)\w*, *0x|(?:\./)?kernel\S*\.trace)"
)


def recognises(head: bytes) -> bool:
    return _FIRST_LINE.match(head) is not None


def read(source: Source, options: ReadOptions) -> Trace:
    if source.path is None:
        raise InputError(
            f"{source.name} is an Accel-Sim kernelslist, which names files beside it; give its "
            "path, or its folder"
        )
    run = _Run(source.path.parent, options)
    run.add_list(source)
    return run.read(source.name)


def read_folder(folder: Path, options: ReadOptions) -> Trace | None:
    """Reads what its lists name, then the kernel files that they do not."""
    run = _Run(folder, options)
    if not run.files and not run.lists:
        # The tracer writes into traces/, under the application's working directory.
        inner = folder / "traces"
        return read_folder(inner, options) if inner.is_dir() and not inner.is_symlink() else None
    for path in run.lists:
        with open_source(path) as source:
            run.add_list(source)
    for stem in run.files:
        run.stems.setdefault(stem, ())
    return run.read(str(folder))


class _Buffers:
    """The device buffers that copies and allocations have revealed so far."""

    def __init__(self, names: dict[tuple[int, int], str]) -> None:
        self._names = names
        self._ascending: list[Operand] = []
        self._snapshot: tuple[Operand, ...] | None = ()

    def add(self, base: int, size_bytes: int, allocated: bool) -> None:
        """A copy into part of a buffer leaves it. Any other overlap means memory was reused."""
        first = bisect_right(self._ascending, base, key=attrgetter("end"))
        last = bisect_left(self._ascending, base + size_bytes, key=attrgetter("base"))
        inside = any(
            old.base <= base and base + size_bytes <= old.end for old in self._ascending[first:last]
        )
        if size_bytes and (allocated or not inside):
            name = self._names.setdefault((base, size_bytes), f"buffer{len(self._names) + 1}")
            self._ascending[first:last] = [Operand(name, base, size_bytes)]
            self._snapshot = None

    def snapshot(self) -> tuple[Operand, ...]:
        if self._snapshot is None:
            self._snapshot = tuple(self._ascending)
        return self._snapshot


class _Run:
    """The dispatches to read, each once, however many lists name it and in however many forms."""

    def __init__(self, folder: Path, options: ReadOptions) -> None:
        self._options = options
        self._buffer_names: dict[tuple[int, int], str] = {}
        self._warnings: list[str] = []
        self.stems: dict[str, tuple[Operand, ...]] = {}
        self.files: dict[str, list[Path]] = defaultdict(list)
        self._listed_names: set[str] = set()
        paths = sorted(
            (path for path in folder.glob("kernel*") if path.is_file()), key=natural_order
        )
        for path in paths:
            if match := _KERNEL_FILE.fullmatch(path.name):
                self.files[match["stem"]].append(path)
        lists = [path for path in paths if path.name.startswith("kernelslist")]
        self.lists = sorted(lists, key=lambda path: path.suffix != ".g")

    def add_list(self, source: Source) -> None:
        buffers = _Buffers(self._buffer_names)
        damaged = []
        for number, text in enumerate(source.read_all().decode(errors="replace").splitlines(), 1):
            line = text.strip().removeprefix("./")
            if match := _KERNEL_FILE.fullmatch(line):
                self.stems.setdefault(match["stem"], buffers.snapshot())
                self._listed_names.add(line)
            elif (match := _BUFFER.fullmatch(line)) and (
                int(match[2], 16) + int(match[3]) <= ADDRESS_LIMIT
            ):
                buffers.add(int(match[2], 16), int(match[3]), match[1] == "cudaMalloc")
            elif line and not line.startswith(("#", "MemcpyDto", "cudaFree")):
                damaged.append(f"line {number} ({printable(line[:60])})")
        if damaged:
            fault = f"{source.name}, {damaged[0]}: neither a kernel file nor a copy"
            fault += f", like {plural(len(damaged) - 1, 'later line')}" * (len(damaged) > 1)
            self._warnings.append(self._warning(fault))

    def read(self, name: str) -> Trace:
        if not self.stems and self._warnings:
            raise InputError(f"{self._warnings[0]}; list files of its own folder, by name alone")
        if not self.stems:
            raise InputError(
                f"{name} names no kernel, so the application launched none while it was traced; "
                "check the tracer's kernel range (DYNAMIC_KERNEL_*) and trace it again"
            )
        chosen = {stem: self._best_file(stem) for stem in self.stems}
        files = [(path, self.stems[stem]) for stem, path in chosen.items() if path]
        if missing := [stem for stem, path in chosen.items() if path is None]:
            fault = f"{name}: the trace of {printable(missing[0])} is missing or empty"
            fault += f", like {plural(len(missing) - 1, 'other')}" * (len(missing) > 1)
            if not files:
                raise InputError(f"{fault}; keep the kernel files beside the list, or trace again")
            self._warnings.append(self._warning(fault))
        parts = run_all(
            self._read_file,
            files,
            label="reading",
            total=sum(path.stat().st_size for path, _ in files),
            threads=self._options.threads,
        )
        whole = ParsedLog(warnings=self._warnings)
        for part in parts:
            whole.extend(part)
        if not whole.dispatches and self._options.selection == Selection():
            raise InputError(f"{whole.warnings[-1]}; no other file holds a kernel either")
        return whole.to_trace(name)

    def _warning(self, fault: str) -> str:
        """Under `strict`, an error in its place."""
        if self._options.strict:
            raise InputError(f"{fault}. Without --strict it is left out with a warning")
        return f"{fault}; left out"

    def _best_file(self, stem: str) -> Path | None:
        """The listed one; else grouped before raw, which is larger and needs more memory."""
        return min(
            (path for path in self.files.get(stem, ()) if path.stat().st_size),
            key=lambda path: (path.name not in self._listed_names, ".trace" in path.suffixes),
            default=None,
        )

    def _read_file(self, file: tuple[Path, tuple[Operand, ...]], progress: Progress) -> ParsedLog:
        path, buffers = file
        with open_source(path) as source:
            if not accelsim.is_wanted(source, self._options.selection):
                progress.advance(source.size_bytes or 0)
                return ParsedLog()
            found = accelsim.read_kernel(source, self._options, progress)
            found.warnings[:0] = archive_warnings(source, self._options.strict)
        if not found.dispatches:
            found.warnings.append(self._warning(f"{path} has no Accel-Sim header"))
        found.dispatches = [
            replace(each, operands=OperandIndex(buffers).touched_by(each.program, progress))
            for each in found.dispatches
        ]
        return found
