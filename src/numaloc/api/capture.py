"""Traces of Triton kernels, from a block of Python or from a whole script."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from numaloc.errors import InputError
from numaloc.machines import load_machine
from numaloc.machines.default import PRESET_OF_TARGET
from numaloc.sources.targets import DEFAULT_TARGET
from numaloc.sources.triton.options import CaptureOptions
from numaloc.sources.triton.requirements import check_requirements
from numaloc.trace.model import Trace

if TYPE_CHECKING:
    from numaloc.sources.triton.script import ScriptRun
    from numaloc.sources.triton.session import Session


class Recording:
    """What `capture` yields."""

    def __init__(self, session: "Session") -> None:
        self._session = session

    @property
    def trace(self) -> Trace:
        """The launches so far, in order."""
        return self._session.trace("capture")


@contextmanager
def capture(
    *,
    target: str = DEFAULT_TARGET,
    kernel: str | None = None,
    config: int | str | Sequence[str] = (),
    compute: str | Sequence[str] = (),
    interpret: bool = False,
    torch_ops: bool = False,
) -> Iterator[Recording]:
    """Trace the Triton kernels that the block launches. No GPU is needed.

    `target` is gfx942, gfx950, sm_80, sm_90 or sm_100.
    `kernel` is a regular expression for the kernels to keep.
    `config` picks an autotune configuration, as `best`, `INDEX` or `NAME=VALUE,...`, with `KERNEL:`
    in front for one kernel.
    With no GPU, floating-point outputs are computed only for kernels that match `compute`, or for
    all by Triton's interpreter with `interpret`; reading any other raises a `RuntimeWarning`.
    `torch_ops` also records PyTorch's own operators, by models of their kernels.
    """
    options = CaptureOptions.of(target, kernel, config, compute, interpret, torch_ops)
    session = _start(options, lambda text: warnings.warn(text, RuntimeWarning, stacklevel=1))
    with session.running():
        yield Recording(session)


def capture_script(
    script: str, arguments: Sequence[str], options: CaptureOptions, alert: Callable[[str], None]
) -> "ScriptRun":
    """`alert` is told at once when the script reads an output that was not computed."""
    check_script(script)
    session = _start(options, alert)
    from numaloc.sources.triton.script import trace_script

    return trace_script(session, script, arguments)


def check_script(script: str) -> None:
    if not Path(script).is_file():
        raise InputError(
            f"cannot read {script}: there is no such file; give a Python script's path"
        )


def _start(options: CaptureOptions, alert: Callable[[str], None]) -> "Session":
    check_requirements()
    from numaloc.sources.triton.session import Session

    if not any(choice.is_best for choice in options.choices):
        return Session(options, alert)
    from numaloc.advice.configs.ranking import Ranker

    machine = load_machine(PRESET_OF_TARGET[options.target.name])
    return Session(options, alert, Ranker(machine, options.target, options.recorded))
