"""A workload's parameters are its function's. Values may be typed, or text from `--set`."""

import inspect
import math
import os
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numaloc.errors import InputError, unknown_name
from numaloc.support.records import Record
from numaloc.support.units import parse_bytes

_MAX_INTEGER = 1 << 48
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
_TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Parameter(Record):
    """`type` is int, float, bool, str, or `any` for values that are passed on as they are."""

    name: str
    type: str
    default: Any
    required: bool
    choices: tuple[str, ...]

    def convert(self, value: object) -> object:
        if self.type == "any" or (value is None and self.default is None and not self.required):
            return value
        text = str(os.fspath(value) if isinstance(value, os.PathLike) else value).strip()
        if self.choices and text not in self.choices:
            raise unknown_name(self.name, text, self.choices)
        try:
            if self.type == "bool":
                return _TRUTHS[text.lower()]
            if self.type == "int":
                return self._within_range(_whole_number(text))
            return float(text) if self.type == "float" else text
        except (KeyError, ValueError, OverflowError):
            raise InputError(f"{self.name} must be {self._wanted()}, not {text!r}") from None

    def _least(self) -> float:
        """Sizes are positive. A default of zero or less says that zero or less has a meaning."""
        if not isinstance(self.default, int) or self.default > 0:
            return 1
        return 0 if self.default == 0 else -math.inf

    def _within_range(self, number: int) -> int:
        if number < self._least() or abs(number) > _MAX_INTEGER:
            raise ValueError(number)
        return number

    def _wanted(self) -> str:
        if self.type != "int":
            return "true or false" if self.type == "bool" else "a number"
        least = self._least() if self._least() >= 0 else "-2^48"
        return f"a whole number from {least} to 2^48, such as 4096 or 4K"


def parameters_of(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise InputError(
            f"cannot read the workload's parameters: {error}; mend or remove that annotation"
        ) from error
    return tuple(
        _describe(each)
        for each in signature.parameters.values()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    )


def bind(
    name: str, function: Callable[..., Any], values: Mapping[str, object]
) -> dict[str, object]:
    """`values` as checked arguments for `function`, the workload called `name`."""
    known = {parameter.name: parameter for parameter in parameters_of(function)}
    arguments = {}
    for given, value in values.items():
        key = given.replace("-", "_")
        if key not in known:
            raise unknown_name(f"{name} parameter", given, known)
        arguments[key] = known[key].convert(value)
    for key, parameter in known.items():
        if parameter.required and key not in arguments:
            raise InputError(f"{name} has no default for {key}; give it with --set {key}=VALUE")
    return arguments


def _describe(parameter: inspect.Parameter) -> Parameter:
    required = parameter.default is parameter.empty
    default = None if required else parameter.default
    hint = parameter.annotation
    if hint is parameter.empty:
        hint = int if required else type(default)
    if not isinstance(default, int | float | str | None):
        default = str(default)  # it is only ever shown, and JSON must be able to hold it
    if typing.get_origin(hint) is Literal:
        options = typing.get_args(hint)
        choices = tuple(map(str, options))
        return Parameter(parameter.name, type(options[0]).__name__, default, required, choices)
    members = typing.get_args(hint)
    kinds = (hint, *members) if type(None) in members or os.PathLike[str] in members else (hint,)
    kind = next((each.__name__ for each in (bool, int, float, str) if each in kinds), "any")
    return Parameter(parameter.name, kind, default, required, ())


def _whole_number(text: str) -> int:
    """Reads 4096, 4_096, 1e6, 4K and 4 MB."""
    if text[-1:].isalpha() and text[:1].isdigit():
        return parse_bytes(text)
    number = float(text)
    if not number.is_integer():
        raise ValueError(text)
    return int(number)
