"""Writing a trace, in the format that the file's name asks for."""

from pathlib import Path

from numaloc.errors import InputError
from numaloc.sources.logs.jsonl_writer import write_jsonl
from numaloc.support.files import StrPath, write_atomically
from numaloc.trace.model import Trace
from numaloc.trace.nloc import write_nloc


def output_suffix(path: StrPath) -> str:
    """`.nloc` or `.jsonl`. Call it before long work, so that a wrong name fails at once."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".nloc", ".jsonl"):
        raise InputError(
            f"cannot tell which format {path} should have; end its name with .nloc (the native "
            "file) or .jsonl (Omniprobe's form)"
        )
    return suffix


def save(trace: Trace, path: StrPath, *, threads: int | None = None) -> tuple[str, ...]:
    """Write `trace` to a `.nloc` file, or to a `.jsonl` file in Omniprobe's form.

    The file appears whole or not at all. Returns warnings about what the format could not hold;
    `.nloc` holds everything.
    """
    suffix = output_suffix(path)
    with write_atomically(path) as stream:
        if suffix == ".jsonl":
            return write_jsonl(trace, stream)
        write_nloc(trace, stream, threads)
        return ()
