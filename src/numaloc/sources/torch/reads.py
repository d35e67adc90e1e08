"""Speaks up when a script looks at values that were not computed."""

import inspect
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import unseen
from numaloc.sources.uncomputed import Unknown

_NOT_THE_SCRIPT = (
    *(f"{folder}/" for folder in (Path(torch.__file__).parent, Path(__file__).parents[2])),
    f"{sysconfig.get_path('stdlib')}/contextlib",
)


def script_line() -> str:
    """The innermost line under way that is neither torch's nor ours."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_SCRIPT):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "the script"


class Reads:
    """Uncomputed values matter only once they leave the device, so nothing is said before."""

    def __init__(self, device: Device, warn: Callable[[str], None]) -> None:
        self._device, self._warn = device, warn
        self._reported: set[tuple[str, str]] = set()
        self.has_read_unknown = False
        # Where uncomputed values became Python's, after which they cannot be followed.
        self.escape: tuple[str, Unknown] | None = None

    def note(self, tensors: Any, *, escapes: bool) -> None:
        """With `escapes`, the script can go on to compute with what it read."""
        if unknown := self._device.unknown_in(tensors):
            self.has_read_unknown = True
            if escapes:
                self.escape = self.escape or (script_line(), unknown)
            self._report("the script reads {}, so what it sees is meaningless", unknown)

    def skips_check(self, compared: Any) -> bool:
        """A failed comparison would end the script, and lose the launches after it."""
        with unseen():
            unknown = self._device.unknown_in(compared)
        if unknown:
            self._report("a comparison is taken as passed, unchecked: it reads {}", unknown)
        return unknown is not None

    def forgiving(self, check: Callable[..., None]) -> Callable[..., None]:
        """`check`, such as `assert_close`, for only those tensors that were computed."""
        return lambda *args, **kwargs: (
            None if self.skips_check((args, kwargs)) else check(*args, **kwargs)
        )

    def _report(self, what: str, unknown: Unknown) -> None:
        if (what, unknown.cause) not in self._reported:
            self._reported.add((what, unknown.cause))
            self._warn(f"{script_line()}: {what.format(unknown.cause)}. {unknown.remedy}")
