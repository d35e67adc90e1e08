"""The files that a point reads: named so that any worker finds them, and stamped for changes."""

import hashlib
import inspect
import os
import typing
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from numaloc.api.sweeps.grid import Input, Point
from numaloc.policies.registry import PLACEMENTS, SCHEDULES
from numaloc.sources.logs.load import files_of
from numaloc.sources.workloads.registry import PREFIX, find_workload
from numaloc.support.user_code import names_function

_HASHED_BYTES = 1 << 20


class Files:
    """Rewrites points with absolute paths, and gives each the stamps of its files."""

    def __init__(self, operands: str | None) -> None:
        self._common = [_stamp_file(Path(operands))] if operands else []
        self._inputs: dict[Input, tuple[Input, list[Any]]] = {}
        self._signatures: dict[str, inspect.Signature] = {}
        self._stamps: dict[Path, list[Any]] = {}

    def anchor(self, point: Point) -> tuple[Point, list[Any]]:
        if point.input not in self._inputs:
            self._inputs[point.input] = self._anchor_input(point.input)
        made_from, stamps = self._inputs[point.input]
        stamps = [*self._common, *stamps]
        schedule = point.schedule and self._anchor_policy(point.schedule, stamps)
        placement = tuple(self._anchor_policy(each, stamps) for each in point.placement)
        return replace(point, input=made_from, schedule=schedule, placement=placement), stamps

    def _anchor_input(self, given: Input) -> tuple[Input, list[Any]]:
        if not given.source.startswith(PREFIX):
            path = Path(given.source).absolute()
            return Input(str(path), {}), list(map(_stamp_file, files_of(path)))
        name, parameters = given.source.removeprefix(PREFIX), dict(given.parameters)
        if name not in self._signatures:
            self._signatures[name] = inspect.signature(find_workload(name), eval_str=True)
        stamps: list[Any] = []
        for key, parameter in self._signatures[name].parameters.items():
            value = parameters.get(key, parameter.default)
            is_file = _is_file(parameter.annotation, value)
            if is_file is not False:
                stamps += self._stamp_value(value)
            # Rewriting a word of unknown type could change what the workload does with it.
            if key in parameters and (is_file or (is_file is None and _is_plainly_a_path(value))):
                absolute = Path(value).absolute()
                parameters[key] = str(absolute) if isinstance(value, str) else absolute
        source = self._anchor_function(name, stamps) if names_function(name) else name
        return Input(PREFIX + source, parameters), stamps

    def _anchor_policy(self, spec: str, stamps: list[Any]) -> str:
        """A policy is a name, FILE.py:FUNCTION or a saved plan, perhaps after OPERAND=."""
        if spec.partition(":")[0].strip() in (*SCHEDULES, *PLACEMENTS):
            return spec
        file = spec.rpartition(":")[0] if names_function(spec) else spec
        if os.path.isfile(os.path.expanduser(file)):  # noqa: PTH111, PTH113
            return self._anchor_function(spec, stamps) if file != spec else self._path(spec, stamps)
        operand, equals, policy = spec.partition("=")
        if equals and names_function(policy):
            return f"{operand}={self._anchor_function(policy.strip(), stamps)}"
        return spec

    def _anchor_function(self, spec: str, stamps: list[Any]) -> str:
        file, _, function = spec.rpartition(":")
        return f"{self._path(os.path.expanduser(file), stamps)}:{function}" if file else spec  # noqa: PTH111

    def _path(self, name: str, stamps: list[Any]) -> str:
        stamps += self._stamp_value(name)
        return str(Path(name).absolute())

    def _stamp_value(self, value: object) -> Iterator[Any]:
        if isinstance(value, str | os.PathLike) and os.path.exists(value):  # noqa: PTH110
            if (path := Path(value).absolute()) not in self._stamps:
                files = sorted(filter(Path.is_file, (path, *path.rglob("*"))))
                self._stamps[path] = list(map(_stamp_file, files))
            yield self._stamps[path]
        elif isinstance(value, np.ndarray):  # whose repr leaves out the middle
            yield hashlib.sha256(value.tobytes()).hexdigest()
        elif isinstance(value, list | tuple | dict):
            for each in value.values() if isinstance(value, dict) else value:
                yield from self._stamp_value(each)


def _is_file(hint: Any, value: object) -> bool | None:
    """By a parameter's type. None where that leaves it open, as `str` does."""
    kinds = hint, *typing.get_args(hint)
    if isinstance(value, str) and any(
        typing.get_origin(each) is Literal and value in typing.get_args(each) for each in kinds
    ):
        return False
    classes = (typing.get_origin(each) or each for each in kinds)
    takes_path = any(isinstance(each, type) and issubclass(each, os.PathLike) for each in classes)
    return (
        isinstance(value, os.PathLike)
        or (takes_path and isinstance(value, str) and bool(value))
        or None
    )


def _is_plainly_a_path(value: object) -> bool:
    return isinstance(value, str) and not value.replace("-", "").isalpha() and os.path.exists(value)  # noqa: PTH110


def _stamp_file(path: Path) -> list[Any]:
    """A small file counts by content. Hashing all of a large one would cost as much as a point."""
    try:
        status = path.stat()
        with path.open("rb") as stream:
            head = hashlib.sha256(stream.read(_HASHED_BYTES)).hexdigest()
    except OSError as error:
        return [str(path), error.errno]
    return [str(path), head, status.st_size, status.st_size > _HASHED_BYTES and status.st_mtime_ns]
