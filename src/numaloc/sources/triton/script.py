"""Runs a user's script under a session, as `python script.py` would run it."""

import runpy
import signal
import sys
import textwrap
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from numaloc.errors import InputError, NumalocError
from numaloc.sources.triton.session import Session
from numaloc.support.user_code import blaming
from numaloc.trace.model import Trace

_WAY_OUT = "It had read outputs that were not computed; --compute or --interpret computes them"
_OUR_FOLDER = Path(__file__).parents[2]

Failure = NumalocError | KeyboardInterrupt


class ScriptRun(NamedTuple):
    """`failure` is what ended the script early. The trace then has the launches up to there."""

    trace: Trace
    failure: Failure | None


def run_script(session: Session, script: str, arguments: Sequence[str]) -> Failure | None:
    """Returns what ended the script early, if anything did."""
    path = Path(script).resolve()
    try:
        with (
            patch.object(sys, "argv", [script, *arguments]),
            patch.object(sys, "path", [str(path.parent), *sys.path]),
            chdir(Path.cwd()),
            _terminated_like_interrupted(),
            session.running(),
        ):
            try:
                with blaming(script):
                    _run(path)
            except InputError as error:
                _judge(session, path, error)
    except (NumalocError, KeyboardInterrupt) as error:
        return error
    return None


def describe_failure(failure: Failure) -> str:
    return "it was interrupted" if isinstance(failure, KeyboardInterrupt) else _brief(str(failure))


def trace_script(session: Session, script: str, arguments: Sequence[str]) -> ScriptRun:
    if failure := run_script(session, script, arguments):
        if not session.trace(script).dispatches:
            raise failure
        cause = describe_failure(failure)
        session.warn(f"the trace has only the launches before {script} stopped: {cause}")
    trace = session.trace(script)
    if trace.dispatches:
        return ScriptRun(trace, failure)
    if session.launched:
        raise InputError(
            f"no launch of {script} was kept. It launched {', '.join(session.launched)}; check "
            "--kernel, and that the grids are not empty"
        )
    raise InputError(
        f"{script} launched no Triton kernel. PyTorch's own operators are captured only with "
        "--torch-ops, and on the GPU; if the script only defines kernels, add a call"
    )


def _run(path: Path) -> None:
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise


@contextmanager
def _terminated_like_interrupted() -> Iterator[None]:
    """`timeout` and batch systems end a job with SIGTERM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _brief(text: str) -> str:
    return textwrap.shorten(text, 400).rstrip(":.")


def _judge(session: Session, path: Path, error: InputError) -> None:
    """A script's check of outputs that were not computed is bound to fail, and is forgiven."""
    if session.failure is not None:
        raise session.failure from None
    cause, message = error.__cause__ or error, str(error)
    frames = traceback.extract_tb(cause.__traceback__)
    last = next((f for f in reversed(frames) if _OUR_FOLDER not in Path(f.filename).parents), None)
    if last and Path(last.filename) != path and Path(last.filename).is_file():
        message += f" (raised at {last.filename}, line {last.lineno})"
    # Values that are meaningless can fail a check, or a sum or an index that is made from them.
    is_check = isinstance(cause, AssertionError | SystemExit)
    if session.has_read_unknown and is_check:
        session.warn(
            f"{_brief(message)}. {_WAY_OUT}. The script stopped there, so any later launches are "
            "missing"
        )
        return
    if session.has_read_unknown and isinstance(cause, ArithmeticError | IndexError | ValueError):
        message = f"{message.rstrip(':.')}. {_WAY_OUT}"
    raise type(error)(message) from cause
