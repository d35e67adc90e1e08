"""A run of Accel-Sim's tracer: a kernelslist file, or the folder that holds it and the kernels."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from numaloc._core import Progress
from numaloc._core.readers import MAX_DISPATCHES
from numaloc._core.trace import ADDRESS_LIMIT
from numaloc.errors import InputError, LimitError
from numaloc.sources.logs import accelsim
from numaloc.sources.logs.nvidia import ParsedLog
from numaloc.sources.logs.reading import ReadOptions, archive_warnings, natural_order
from numaloc.sources.logs.source import Source, open_source
from numaloc.support.progress import run_all
from numaloc.support.units import plural, printable
from numaloc.trace.model import Dispatch, Operand, Selection, Trace
from numaloc.trace.operands_file import OperandIndex

_KERNEL_FILE = re.compile(r"(?P<stem>kernel[^/]*?)\.trace[gz]?(?:\.(?:xz|gz|zst))?")
_RUN_FOLDER = re.compile(r"traces|run[-_]?[0-9]+")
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
    return run.read(source.name).to_trace(source.name)


def read_folder(folder: Path, options: ReadOptions) -> Trace | None:
    """Reads what each run's lists name, then the kernel files that they do not."""
    folders = run_folders(folder)
    whole = ParsedLog()
    for each in folders:
        run = _Run(each, options)
        run.add_folder()
        if run.dispatches or len(folders) == 1:
            whole.extend(run.read(str(each)))
        else:
            whole.warnings.append(f"{each} names no kernel; left out")
    if len(folders) > 1:
        whole.warnings.append(
            f"{folder} holds {len(folders)} runs, whose addresses are unrelated; they are read in "
            f"order. To read one, name its folder, such as {folders[0]}"
        )
    return whole.to_trace(str(folders[0] if len(folders) == 1 else folder)) if folders else None


def run_folders(folder: Path) -> list[Path]:
    """The tracer writes into traces/ or traces/runN/, under the application's own folder."""
    if run_files(folder):
        return [folder]
    inner = [
        each for each in folder.glob("*") if _RUN_FOLDER.fullmatch(each.name) and each.is_dir()
    ]
    # A link may lead anywhere, but not back to a folder that is being searched.
    inner = [each for each in inner if run_files(each) or not each.is_symlink()]
    return [run for each in sorted(inner, key=natural_order) for run in run_folders(each)]


def run_files(folder: Path) -> list[Path]:
    """Its lists and kernel files."""
    named = (
        path
        for path in folder.glob("kernel*")
        if path.name.startswith("kernelslist") or _KERNEL_FILE.fullmatch(path.name)
    )
    return sorted(filter(Path.is_file, named), key=natural_order)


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
    """The dispatches of one run. A file is parsed once, however often it is listed."""

    def __init__(self, folder: Path, options: ReadOptions) -> None:
        self._options = options
        self._buffer_names: dict[tuple[int, int], str] = {}
        self._warnings: list[str] = []
        # Each is the stem of its kernel file, and the buffers that were known by then.
        self.dispatches: list[tuple[str, tuple[Operand, ...]]] = []
        self._listed_as: dict[str, tuple[str, str]] = {}  # by stem, the list and the file's name
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._lists: list[Path] = []
        for path in run_files(folder):
            match = _KERNEL_FILE.fullmatch(path.name)
            (self._files[match["stem"]] if match else self._lists).append(path)

    def add_folder(self) -> None:
        for path in sorted(self._lists, key=lambda path: path.suffix != ".g"):
            with open_source(path) as source:
                self.add_list(source)
        self.dispatches += [(stem, ()) for stem in self._files if stem not in self._listed_as]

    def add_list(self, source: Source) -> None:
        """A line that comes again runs again. Another list or form is the same dispatch."""
        buffers = _Buffers(self._buffer_names)
        damaged = []
        for number, text in enumerate(source.read_all().decode(errors="replace").splitlines(), 1):
            line = text.strip().removeprefix("./")
            if match := _KERNEL_FILE.fullmatch(line):
                listing = source.name, line
                if self._listed_as.setdefault(match["stem"], listing) == listing:
                    self.dispatches.append((match["stem"], buffers.snapshot()))
            elif (match := _BUFFER.fullmatch(line)) and (
                int(match[2], 16) + int(match[3]) <= ADDRESS_LIMIT
            ):
                buffers.add(int(match[2], 16), int(match[3]), match[1] == "cudaMalloc")
            elif line and not line.startswith(("#", "MemcpyDto", "cudaFree")):
                damaged.append(f"line {number} ({printable(line[:60])})")
        if len(self.dispatches) > MAX_DISPATCHES:
            raise LimitError(f"{source.name} lists over {MAX_DISPATCHES:,} kernels; split it")
        if damaged:
            fault = f"{source.name}, {damaged[0]}: neither a kernel file nor a copy"
            fault += f", like {plural(len(damaged) - 1, 'later line')}" * (len(damaged) > 1)
            self._warnings.append(self._warning(fault))

    def read(self, name: str) -> ParsedLog:
        if not self.dispatches and self._warnings:
            raise InputError(f"{self._warnings[0]}; list files of its own folder, by name alone")
        if not self.dispatches:
            raise InputError(
                f"{name} names no kernel, so the application launched none while it was traced; "
                "check the tracer's kernel range (DYNAMIC_KERNEL_*) and trace it again"
            )
        chosen = {stem: self._best_file(stem) for stem in dict(self.dispatches)}
        files = {stem: path for stem, path in chosen.items() if path}
        if missing := [stem for stem, path in chosen.items() if path is None]:
            fault = f"{name}: the trace of {printable(missing[0])} is missing or empty"
            fault += f", like {plural(len(missing) - 1, 'other')}" * (len(missing) > 1)
            if not files:
                raise InputError(f"{fault}; keep the kernel files beside the list, or trace again")
            self._warnings.append(self._warning(fault))
        parts = run_all(
            self._read_file,
            list(files.values()),
            label="reading",
            total=sum(path.stat().st_size for path in files.values()),
            threads=self._options.threads,
        )
        whole = ParsedLog(warnings=self._warnings)
        for part in parts:
            whole.extend(part)
        parsed = {stem: part.dispatches for stem, part in zip(files, parts, strict=True)}
        whole.dispatches = run_all(
            _with_operands,
            [(each, buffers) for stem, buffers in self.dispatches for each in parsed.get(stem, ())],
            label="finding operands",
            threads=self._options.threads,
        )
        if not whole.dispatches and self._options.selection == Selection():
            raise InputError(f"{whole.warnings[-1]}; no other file holds a kernel either")
        return whole

    def _warning(self, fault: str) -> str:
        """Under `strict`, an error in its place."""
        if self._options.strict:
            raise InputError(f"{fault}. Without --strict it is left out with a warning")
        return f"{fault}; left out"

    def _best_file(self, stem: str) -> Path | None:
        """The listed one; else grouped before raw, which is larger and needs more memory."""
        _, listed = self._listed_as.get(stem, (None, None))
        return min(
            (path for path in self._files.get(stem, ()) if path.stat().st_size),
            key=lambda path: (path.name != listed, ".trace" in path.suffixes),
            default=None,
        )

    def _read_file(self, path: Path, progress: Progress) -> ParsedLog:
        with open_source(path) as source:
            if not accelsim.is_wanted(source, self._options.selection):
                progress.advance(source.size_bytes or 0)
                return ParsedLog()
            found = accelsim.read_kernel(source, self._options, progress)
            found.warnings[:0] = archive_warnings(source, self._options.strict)
        if not found.dispatches:
            found.warnings.append(self._warning(f"{path} has no Accel-Sim header"))
        return found


def _with_operands(job: tuple[Dispatch, tuple[Operand, ...]], progress: Progress) -> Dispatch:
    dispatch, buffers = job
    return replace(dispatch, operands=OperandIndex(buffers).touched_by(dispatch.program, progress))
