"""Users' files in, and output files that are either whole or absent."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from numaloc.errors import InputError, NumalocError

StrPath = str | os.PathLike[str]


def read_text(path: StrPath) -> str:
    """A small UTF-8 file, with or without a byte-order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def check_folder_of(path: StrPath) -> None:
    """Call it before long work, which a mistyped output name would otherwise waste."""
    if os.path.isdir(Path(path)):  # noqa: PTH112
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not os.path.isdir(folder := Path(path).parent):  # noqa: PTH112
        raise InputError(f"cannot write {path}: there is no folder {folder}")
    if not os.path.lexists(path) and not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: you may not write in the folder {folder}")


@contextmanager
def write_atomically(path: StrPath) -> Iterator[BinaryIO]:
    """Write beside `path` and rename on success, so that a failure leaves any old file whole."""
    target = Path(path).resolve()
    partial = target.with_name(f".numaloc-{os.urandom(6).hex()}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe, such as /dev/stdout, must not be replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        with _removed_if_killed(partial):
            with partial.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
    except OSError as error:
        raise NumalocError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def _removed_if_killed(partial: Path) -> Iterator[None]:
    """These signals end the process without unwinding it. A program's own handlers are kept."""

    def remove_and_die(number: int, _: object) -> None:
        partial.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT) if may_handle else ()
    taken = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, remove_and_die)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
