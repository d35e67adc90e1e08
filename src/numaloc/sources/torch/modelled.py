"""Turns calls of torch's operators into dispatches, by models of their kernels."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.lowering import indexing, matrices
from numaloc.sources.torch.lowering.operator import Model, NoModelError, Operator
from numaloc.sources.torch.lowering.streaming import count_bytes, streaming_model
from numaloc.sources.torch.models.launcher import VECTOR_BYTES, Launcher
from numaloc.sources.torch.tensors import joined_operands, operand_of, tensors_in
from numaloc.sources.workloads.builder import WorkloadBuilder
from numaloc.support.units import format_bytes, in_words, plural
from numaloc.trace.instances import Pattern
from numaloc.trace.model import Operand

_NAMED = 8


class _Known(NamedTuple):
    pattern: Pattern
    has_model: bool
    invents_indices: bool


class OperatorModels:
    """Calls with equal shapes and indices share a pattern, which is described once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._known: dict[Hashable, _Known] = {}
        self._unmodelled_calls: Counter[str] = Counter()
        self._unmodelled_bytes: Counter[str] = Counter()
        self._inventing: dict[str, None] = {}

    def of(self, call: Call, device: Device) -> tuple[Pattern, tuple[Operand, ...]] | None:
        """The pattern and the call's own operands, or None if it would launch no kernel."""
        operator = Operator(call, device)
        is_upload = call.name in ("_to_copy", "copy_") and not operator.held(call.inputs)
        if is_upload or not operator.held(call.outputs):
            return None
        views = _views(operator)
        operands = joined_operands(views)
        key = _key(operator, views, operands)
        if key not in self._known:
            self._known[key] = self._describe(operator, operands)
        pattern, has_model, invents_indices = self._known[key]
        if not has_model:
            self._unmodelled_calls[pattern.dispatch.kernel] += 1
            self._unmodelled_bytes[pattern.dispatch.kernel] += sum(map(sum, pattern.uses))
        if invents_indices:
            self._inventing[pattern.dispatch.kernel] = None
        by_name = {each.name: each for each in operands}
        return pattern, tuple(by_name[each.name] for each in pattern.dispatch.operands)

    def take_warnings(self) -> tuple[str, ...]:
        """About the calls since they were last taken."""
        warnings = self.warnings
        for tally in (self._unmodelled_calls, self._unmodelled_bytes, self._inventing):
            tally.clear()
        return warnings

    @property
    def warnings(self) -> tuple[str, ...]:
        found = []
        if self._unmodelled_bytes:
            most = [
                f"{name} ({plural(self._unmodelled_calls[name], 'call')}, {format_bytes(size)})"
                for name, size in self._unmodelled_bytes.most_common(_NAMED)
            ]
            most += ["others"] * (len(self._unmodelled_bytes) > _NAMED)
            found.append(
                f"there is no model of {in_words(most)}: each is counted by its bytes, which are "
                "read or written once, with no arithmetic"
            )
        if self._inventing:
            found.append(
                f"the indices of {in_words([*self._inventing])} were not computed, so evenly "
                "spread ones stand in for them"
            )
        return tuple(found)

    def _describe(self, operator: Operator, operands: list[Operand]) -> _Known:
        model = (
            matrices.MODELS.get(operator.name)
            or indexing.MODELS.get(operator.call.name)
            or streaming_model(operator)
        )
        try:
            if model is not None:
                pattern = self._pattern(operator, model, operands)
                return _Known(pattern, True, operator.invents_indices)
        except (NoModelError, InputError):  # the latter if it is past a workload's limits
            pass
        return _Known(self._pattern(operator, count_bytes, operands), False, False)

    def _pattern(self, operator: Operator, model: Model, operands: list[Operand]) -> Pattern:
        is_product = model is matrices.MODELS.get(operator.name)
        build = WorkloadBuilder(_matrix_dtype(operator) if is_product else None)
        model(operator, Launcher(build, kernel_name(operator.call), self._machine))
        whole = replace(
            build.finish().dispatches[0],
            operands=tuple(sorted(operands, key=lambda each: each.base)),
            source_file=None,
            target=self._machine.target,
            origin="modelled",
        )
        uses = zip(whole.operands, Pattern(whole).uses, strict=True)
        return Pattern(replace(whole, operands=tuple(each for each, use in uses if any(use))))


def kernel_name(call: Call) -> str:
    """As PyTorch's profiler has it. Which attention the stand-in runs is no concern of a user."""
    if "scaled_dot_product" in call.name:
        return f"aten::{matrices.ATTENTION}{'_backward' * call.name.endswith('_backward')}"
    if call.name in matrices.GROUPED:
        return f"aten::{call.name}"
    return str(call.func._schema.name) if call.func else call.name


def _matrix_dtype(operator: Operator) -> str | None:
    factor = next(each for name, each in operator.call.read[::-1] if name in _FACTORS)
    dtype = operand_of(factor, "", 0).dtype
    return "tf32" if dtype == "fp32" and _allows_tf32() else dtype


_FACTORS = ("mat2", "batch2", "vec", "query")


def _allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _views(operator: Operator) -> list[Operand]:
    """By the names of the operator's parameters, numbered where several tensors have one."""
    call = operator.call
    named = [*call.read, *call.written, *(("out", each) for each in call.results)]
    distinct = {(name, id(tensor)): tensor for name, tensor in named if operator.held([tensor])}
    counts, seen = Counter(name for name, _ in distinct), Counter[str]()
    views = []
    for (name, _), tensor in distinct.items():
        label = f"{name}.{seen[name]}" if counts[name] > 1 else name
        views.append(operand_of(tensor, label, operator.device.own(tensor).address))
        seen[name] += 1
    return views


def _key(operator: Operator, views: list[Operand], operands: list[Operand]) -> Hashable:
    call = operator.call
    bases = {name: each.base for each in operands for name in (each.name, *each.aliases)}
    layouts = tuple(
        (v.name, v.dtype, v.shape, v.strides, v.base - bases[v.name], v.base % VECTOR_BYTES)
        for v in views
    )
    deciding = None
    if call.name in indexing.MODELS or call.name in matrices.GROUPED:
        indices = tensors_in(
            [operator.arguments.get(name) for name in ("index", "indices", "offs")]
        )
        deciding = tuple(_digest(operator.values(_distinct(each))) for each in indices)
    settings = _settings((call.args, *call.kwargs.items()))
    precision = operator.name in matrices.MODELS and _allows_tf32()
    aliases = tuple(each.aliases for each in operands)
    return call.func or call.name, layouts, aliases, settings, deciding, precision


def _distinct(index: Any) -> Any:
    return index[tuple(slice(None if stride else 1) for stride in index.stride())]


def _digest(values: Any) -> Hashable:
    if values is None:
        return None
    return values.shape, hashlib.sha1(values.tobytes(), usedforsecurity=False).digest()


def _settings(value: Any) -> Hashable:
    """What in the arguments can decide addresses. Of a real number, only whether it is zero."""
    if isinstance(value, list | tuple):
        return tuple(map(_settings, value))
    if isinstance(value, float):
        return value == 0
    return value if isinstance(value, int | str | None) else type(value).__name__
