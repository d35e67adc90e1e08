"""Runs a user's script under a session, as `python script.py` would run it."""

import runpy
import sys
import textwrap
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from numaloc.errors import InputError
from numaloc.sources.triton.session import Session
from numaloc.support.user_code import blaming
from numaloc.trace.model import Trace

_WAY_OUT = "It had read outputs that were not computed; --compute or --interpret computes them"


def trace_script(session: Session, script: str, arguments: Sequence[str]) -> Trace:
    path = Path(script).resolve()
    with (
        patch.object(sys, "argv", [script, *arguments]),
        patch.object(sys, "path", [str(path.parent), *sys.path]),
        chdir(Path.cwd()),
        session.running(),
    ):
        try:
            with blaming(script):
                _run(path)
        except InputError as error:
            _judge(session, script, error)
    trace = session.trace(script)
    if trace.dispatches:
        return trace
    if session.launched:
        raise InputError(
            f"no launch of {script} was kept. It launched {', '.join(session.launched)}; check "
            "--kernel, and that the grids are not empty"
        )
    raise InputError(
        f"{script} launched no Triton kernel. PyTorch's own operators are not captured; if the "
        "script only defines kernels, add a call"
    )


def _run(path: Path) -> None:
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise


def _judge(session: Session, script: str, error: InputError) -> None:
    """A script's check of outputs that were not computed is bound to fail, and is forgiven."""
    if session.failure is not None:
        raise session.failure from None
    if not session.host.has_read_unknown:
        raise error
    message = f"{textwrap.shorten(str(error), len(script) + 160).rstrip(':.')}. {_WAY_OUT}"
    if not isinstance(error.__cause__, AssertionError | SystemExit):
        raise InputError(message) from error
    session.warn(f"{message}. The script stopped there, so any later launches are missing")
