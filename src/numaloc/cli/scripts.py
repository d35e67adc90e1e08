"""What the commands that run a user's script have in common."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

import click

from numaloc.cli.options import Command
from numaloc.cli.output import warn

compute_option = click.option(
    "--compute", multiple=True, metavar="REGEX", help="Also compute these kernels' outputs."
)


def script_arguments(command: Command) -> Command:
    rest = click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
    return click.argument("script")(rest(command))


class Alerts:
    """Prints a warning at once, beside what the script prints about it."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, warning: str) -> None:
        self._said.add(warning)
        warn([warning])

    def unsaid(self, warnings: Iterable[str]) -> tuple[str, ...]:
        return tuple(each for each in warnings if each not in self._said)


@contextmanager
def running_script(as_json: bool) -> Iterator[Alerts]:
    # Triton cannot compile if it is imported with this set.
    os.environ.pop("TRITON_INTERPRET", None)
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        yield Alerts()
