"""Results to standard output; warnings, progress and errors to standard error."""

import errno
import io
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TextIO

import click
import msgspec

from numaloc.api.result import Result
from numaloc.errors import NumalocError
from numaloc.support.progress import Status, observer
from numaloc.support.units import printable

CHECK_FAILED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130
_QUIET_SECONDS = 0.5


def show(result: Result, as_json: bool) -> None:
    """Print a result, after its `warnings` if it has any."""
    warn(getattr(result, "warnings", ()))
    if as_json:
        print_json(result.to_dict())
    else:
        print_text(result._text(result._describe(), sys.stdout))


def print_json(value: Any) -> None:
    print_text(msgspec.json.format(msgspec.json.encode(value), indent=2))


def print_text(text: str | bytes) -> None:
    try:
        click.echo(text)
    except OSError as error:
        _discard(sys.stdout)
        raise NumalocError(f"cannot write to standard output: {error.strerror}") from error


def warn(warnings: Iterable[str], label: str = "warning") -> None:
    for warning in warnings:
        _print_aside(f"{label}: {printable(warning)}")


def _print_aside(text: str) -> None:
    """A standard error that cannot be written must not cost the result, or its exit code."""
    try:
        click.echo(text, err=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes again at exit, and would report the same failure with a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Show progress on a terminal, and turn each expected failure into one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(raw := sys.stdout.buffer, io.RawIOBase):
            # As with PYTHONUNBUFFERED, under which a short write to a full disk would go unseen.
            buffered = io.BufferedWriter(raw)
            sys.stdout = io.TextIOWrapper(buffered, sys.stdout.encoding, line_buffering=True)
        sys.stdout.reconfigure(errors="replace")
    token = observer.set(_ProgressLine() if sys.stderr.isatty() else observer.get())
    try:
        yield
    except NumalocError as error:
        _fail(str(error), _BAD_INPUT)
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:  # which even asking whether a file exists raises
            _fail(f"cannot use {error.filename}: {error.strerror}", _BAD_INPUT)
        if error.errno != errno.ENOSPC:
            raise
        _discard(sys.stdout)  # click prints help by itself
        _fail(f"cannot write the output: {error.strerror}", _BAD_INPUT)
    except MemoryError:
        _fail("out of memory; select less with --dispatch, --kernel or --first", _BAD_INPUT)
    except KeyboardInterrupt:
        _fail("interrupted", _INTERRUPTED)
    finally:
        observer.reset(token)


def _fail(message: str, exit_code: int) -> NoReturn:
    _print_aside("error: " + "\n".join(map(printable, message.split("\n"))))
    sys.exit(exit_code)


class _ProgressLine:
    """One line that rewrites itself, once a command has run for a moment."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._shown = ""

    def __call__(self, status: Status | None) -> None:
        elapsed_seconds = time.monotonic() - self._started
        text = ""
        if status is not None and elapsed_seconds > _QUIET_SECONDS:
            label, done, total = status
            share = f" {min(done / total, 1):.0%}" if total else ""
            text = (
                f"{printable(label[:1].upper() + label[1:])[:60]}{share} ({elapsed_seconds:.0f} s)"
            )
        if text != self._shown:
            click.echo(f"\r\x1b[K{text}", err=True, nl=False)
        self._shown = text
