"""A call of a torch operator: which tensors it reads and writes, and how much memory it moves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import torch

from numaloc.sources.torch.tensors import Tensor, distinct_bytes, tensors_in

_OVERWRITES = ("copy_", "fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_")
# They read only as much of their first tensor as they return, or write only as much as they get.
_GATHERS = ("embedding", "index", "index_select", "gather", "take")
_SCATTERS = (
    "index_put_",
    "_index_put_impl_",
    "index_copy_",
    "index_add_",
    "scatter_",
    "scatter_add_",
)
# Batch normalisation updates these in training, though its schema does not say so.
_RUNNING_STATISTICS = ("running_mean", "running_var")


class _Parameter(NamedTuple):
    name: str
    is_read: bool
    is_written: bool


@cache
def _parameters(func: Any) -> list[_Parameter]:
    name = func.overloadpacket.__name__
    takes_only_shapes = func.namespace == "aten" and (name.endswith("_like") or name[:4] == "new_")
    parameters = []
    for each in func._schema.arguments:
        is_written = each.alias_info is not None and each.alias_info.is_write
        is_overwritten = is_written and (each.is_out or name in _OVERWRITES)
        is_written |= name == "native_batch_norm" and each.name in _RUNNING_STATISTICS
        parameters.append(
            _Parameter(each.name, not (is_overwritten or takes_only_shapes), is_written)
        )
    return parameters


@dataclass
class Call:
    """`read` and `written` are its tensors, by the names of the operator's parameters.

    `name` is the operator's, such as "mm", with its library in front unless that is ATen.
    `caller` is the function that the script called, such as "linear", outside a backward pass.
    Once the call is made, `results` has the tensors that it made on the device.
    """

    name: str
    func: Any = None
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    read: list[tuple[str, Tensor]] = field(default_factory=list)
    written: list[tuple[str, Tensor]] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)
    caller: str = ""

    @staticmethod
    def of(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Call":
        call = Call(func._schema.name.removeprefix("aten::"), func, args, kwargs)
        for at, (name, is_read, is_written) in enumerate(_parameters(func)):
            for tensor in tensors_in(args[at] if at < len(args) else kwargs.get(name)):
                call.read += [(name, tensor)] * is_read
                call.written += [(name, tensor)] * is_written
        return call

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for _, tensor in self.read]

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for _, tensor in self.written] + self.results

    @property
    def moved_bytes(self) -> int:
        """What it has to read and write, if it touches no element twice."""
        read, written = (
            [distinct_bytes(each) for each in tensors if each.layout is torch.strided]
            for tensors in (self.inputs, self.outputs)
        )
        if self.name in _GATHERS:
            read[0] = min(read[0], sum(written))
        elif self.name in _SCATTERS:
            read[0], written[0] = 0, min(written[0], read[-1])
        return sum(read) + sum(written)
