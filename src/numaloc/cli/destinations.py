"""The guard on output files, so that a slip costs neither the work nor another file.

A parameter that names a file to write has the type `Output`. Any other may name an input, so a new
command or option is guarded without being listed anywhere.
"""

import os
import re
import stat
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import TextIO

import click

from numaloc.errors import InputError
from numaloc.machines import preset_names
from numaloc.policies.registry import PLACEMENTS, SCHEDULES
from numaloc.sources.logs.load import files_of, holds_trace
from numaloc.sources.workloads.registry import PREFIX
from numaloc.support.files import StrPath, check_folder_of, read_text

_HEAD_BYTES = 1 << 16


class Output(click.types.StringParamType):
    """A file to write, as FILE or, if `keyed`, as KEY=FILE. `check` may refuse its name."""

    name = "file"

    def __init__(self, check: Callable[[str], object] | None = None, keyed: bool = False) -> None:
        self._check, self._keyed = check, keyed

    def file_in(self, value: str) -> str:
        return value.partition("=")[2].strip() if self._keyed else value

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if self._keyed and "=" not in value:
            return value  # the option's own parser says what is missing
        name = self.file_in(value)
        if not name or name.startswith("--"):
            raise InputError(f"{name!r} stands where the name of a file to write should")
        if self._check:
            self._check(name)
        check_folder_of(name)
        return value


_NOT_INPUTS = (Output, click.Choice, click.types.IntParamType, click.types.FloatParamType)


def replacing_only(kind: str, is_of_kind: Callable[[bytes], bool]) -> Output:
    """An output of any suffix. It may replace only an earlier one, judged by its start."""

    def check(name: str) -> None:
        with suppress(OSError):
            if Path(name).is_file():
                with Path(name).open("rb") as file:
                    head = file.read(_HEAD_BYTES)
                if head and not is_of_kind(head):
                    raise InputError(
                        f"{name} holds something other than a saved {kind}, which would be lost; "
                        "name another file"
                    )

    return Output(check)


def guard_outputs(command: click.Command, arguments: list[str]) -> None:
    """Refuses a command line on which an output is also an input, or another output."""
    # Read as typed, since callbacks replace the values. Click reports any mistake afterwards.
    context = click.Context(command, resilient_parsing=True, **command.context_settings)
    typed, _, _ = command.make_parser(context).parse_args(list(arguments))
    given = [(each, text) for each in command.params for text in _texts(typed.get(each.name or ""))]
    outputs = [
        (each, each.type.file_in(text)) for each, text in given if isinstance(each.type, Output)
    ]
    for (first, name), (second, other) in combinations(outputs, 2):
        if name and _is_same(name, other):
            raise InputError(
                f"{_label(first)} and {_label(second)} would both write {other}; name two files"
            )
    inputs = [(each, text) for each, text in given if not isinstance(each.type, _NOT_INPUTS)]
    for _, name in outputs:
        if not os.path.isfile(name):  # noqa: PTH113
            continue
        if _is_open_as(name, sys.stdout):
            raise InputError(f"{name} also takes the standard output; name another file")
        for parameter, text in inputs:
            if role := _role_of(name, parameter, text):
                raise InputError(f"{name} is {role}, which would be lost; name another file")


def _texts(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    return [value] if isinstance(value, str) else []


def _label(parameter: click.Parameter) -> str:
    if isinstance(parameter, click.Option):
        return parameter.opts[-1]
    return parameter.human_readable_name


def _role_of(output: str, parameter: click.Parameter, text: str) -> str | None:
    """How the command reads `output`, if it does so through this value of a parameter."""
    is_source = isinstance(parameter, click.Argument) and parameter.type is not click.UNPROCESSED
    if text == "-":
        return "the standard input" if _is_open_as(output, sys.stdin) else None
    for name in _names_in(text):
        if name == output and not is_source and _is_only_a_word(name, parameter, text):
            continue
        if any(_is_same(output, each) for each in _with_bases(name)):
            return "the source itself" if is_source else f"read for {_label(parameter)}"
    if is_source and any(_is_same(output, each) for each in files_of(text)) and holds_trace(output):
        return f"part of the source {text}"
    return None


def _names_in(text: str) -> set[str]:
    """The files that a value may name: FILE, KEY=FILE, FILE.py:FUNCTION, and lists of these."""
    names = {text, *re.split("[,+]", text), *re.split("[,+]", text.partition("=")[2])}
    names |= {each.partition("=")[2] for each in names}
    names |= {each.strip() for each in names}
    names |= {each.removeprefix(PREFIX).rpartition(":")[0] for each in names if ".py:" in each}
    return (names | set(map(os.path.expanduser, names))) - {""}


def _is_only_a_word(name: str, parameter: click.Parameter, text: str) -> bool:
    """A plan may be called after a setting. Outputs with no suffix check what they replace."""
    if "." in name or parameter.metavar == "FILE":
        return False
    is_built_in = name in (*preset_names(), *SCHEDULES, *PLACEMENTS)
    return is_built_in or name != text or parameter.metavar == "REGEX"


def _with_bases(name: str) -> Iterator[Path]:
    """The file, and for a machine file those that it extends."""
    path, seen = Path(name), set()
    with suppress(InputError, KeyError, TypeError, ValueError, RecursionError):
        while (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            yield path
            if path.suffix == ".toml" and os.path.isfile(path):  # noqa: PTH113
                path = path.parent / tomllib.loads(read_text(path))["extends"]


def _is_same(output: str, other: StrPath) -> bool:
    """Whether writing `output` replaces `other`. A device or a pipe is never replaced."""
    try:
        return Path(output).samefile(other) and stat.S_ISREG(Path(output).stat().st_mode)
    except OSError:
        return os.path.realpath(output) == os.path.realpath(other)


def _is_open_as(name: str, stream: TextIO | None) -> bool:
    with suppress(OSError, ValueError):
        return stream is not None and os.path.samestat(os.fstat(stream.fileno()), Path(name).stat())
    return False
