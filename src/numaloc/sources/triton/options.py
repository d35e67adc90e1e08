"""What a capture is asked to do. Checking it needs neither torch nor Triton."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from numaloc.errors import InputError
from numaloc.sources.targets import Target, find_target
from numaloc.trace.model import Selection

BEST = "best"
_CHOICE = re.compile(rf"(?:(\w+):)?(?:(\d+)|(\w+=[^,=]+(?:,\w+=[^,=]+)*)|{BEST})")


@dataclass(frozen=True)
class Choice:
    """An autotune configuration: `[KERNEL:]` and then `best`, `INDEX` or `NAME=VALUE,...`."""

    text: str
    kernel: str | None
    index: int | None
    settings: tuple[tuple[str, str], ...]

    @property
    def is_best(self) -> bool:
        return self.index is None and not self.settings

    @staticmethod
    def parse(text: str) -> "Choice":
        match = _CHOICE.fullmatch(text.replace(" ", ""))
        if match is None:
            raise InputError(
                f"{text!r} does not choose an autotune configuration; write best, its position, as "
                "in 2, or its values, as in BLOCK_M=128,num_warps=8, with KERNEL: in front for one "
                "kernel"
            )
        settings = tuple(re.findall(r"(\w+)=([^,]+)", match[3] or ""))
        return Choice(text, match[1], int(match[2]) if match[2] else None, settings)


@dataclass(frozen=True)
class CaptureOptions:
    target: Target
    recorded: Selection
    choices: tuple[Choice, ...]
    computed: tuple[Selection, ...]
    interpret: bool
    torch_ops: bool = False
    only_saved: bool = False  # the trace will be listed and written as .nloc, and no more

    @staticmethod
    def of(
        target: str,
        kernel: str | None,
        config: int | str | Sequence[str],
        compute: str | Sequence[str],
        interpret: bool,
        torch_ops: bool = False,
    ) -> "CaptureOptions":
        return CaptureOptions(
            find_target(target),
            Selection(kernel=kernel),
            tuple(map(Choice.parse, _texts(config))),
            tuple(Selection(kernel=each) for each in _texts(compute)),
            interpret,
            torch_ops,
        )


def _texts(given: int | str | Sequence[str]) -> Sequence[str]:
    return [str(given)] if isinstance(given, int | str) else given
