"""Elementwise operators, reductions and copies."""

import torch

from numaloc.sources.torch.lowering.indexing import SCATTERS
from numaloc.sources.torch.lowering.operator import Model, NoModelError, Operator, broadcast
from numaloc.sources.torch.models.launcher import Launcher
from numaloc.sources.torch.models.streams import move_bytes, walk
from numaloc.sources.torch.tensors import Tensor, distinct_bytes

_MOST_PIECES = 8

# Torch does not tag these as pointwise, though each output needs only its own place in the inputs.
_MOVES = "copy _to_copy clone fill tril triu"
_ELEMENTWISE = """
    where masked_fill floor_divide native_dropout native_dropout_backward bernoulli complex polar
    hardswish hardswish_backward hardsigmoid_backward hardtanh_backward leaky_relu_backward
    elu_backward softplus_backward mish_backward gelu gelu_backward log_sigmoid_forward
    log_sigmoid_backward mse_loss_backward _prelu_kernel"""
_REDUCTIONS = """
    sum nansum mean prod amax amin aminmax max min argmax argmin any all count_nonzero var std
    var_mean std_mean norm linalg_vector_norm logsumexp dot vdot"""
_SCANS = "cumsum cumprod logcumsumexp cummax cummin"
_ROW_WISE = """
    _softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data sort topk
    native_layer_norm native_layer_norm_backward _fused_rms_norm _fused_rms_norm_backward"""
# These move each of their bytes once, in an order that matters little.
_REARRANGING = """
    flip roll repeat constant_pad_nd stack slice_backward select_backward slice_scatter
    select_scatter embedding_dense_backward nll_loss_forward nll_loss_backward histc bincount
    nonzero _fused_adam _fused_adamw _fused_sgd"""
# A parameter that is read only for as many elements as another has, or not at all.
_SPARSE_READS = {
    "nll_loss_forward": ("self", "target"),
    "nll_loss_backward": ("self", None),
    "embedding": ("weight", "result"),
    **dict.fromkeys(("index", "index_select", "gather", "take"), ("self", "result")),
}


def elementwise(operator: Operator, launcher: Launcher) -> None:
    inputs, outputs = operator.held(operator.call.inputs), operator.held(operator.call.outputs)
    shape = max((each.shape for each in outputs), key=len)
    if operator.name == "fill":
        inputs = [each for each in inputs if each is not outputs[0]]
    if any(each.dim() > len(shape) for each in inputs):
        raise NoModelError
    loads = operator.loads([broadcast(each, shape) for each in inputs])
    stores = operator.stores([broadcast(each, shape) for each in outputs])
    computes = inputs and operator.name not in _MOVES.split()
    walk(launcher, loads + stores, flops=shape.numel() if computes else 0)


def _along_axes(operator: Operator, launcher: Launcher) -> None:
    inputs, given = operator.held(operator.call.inputs), operator.arguments
    if not inputs or not inputs[0].dim():
        return count_bytes(operator, launcher)
    shape, dims = inputs[0].shape, given.get("dim")
    if "normalized_shape" in given:
        dims = range(-len(given["normalized_shape"]), 0)
    axes = sorted({each % len(shape) for each in ([dims] if isinstance(dims, int) else dims or ())})
    axes, is_reduction = axes or [*range(len(shape))], operator.name in _REDUCTIONS.split()

    def aligned(output: Tensor) -> Tensor:
        for axis in axes if is_reduction and output.dim() < len(shape) else ():
            output = output.unsqueeze(axis)
        return broadcast(output, shape)

    loads = operator.loads([broadcast(each, shape) for each in inputs])
    stores = operator.stores([aligned(each) for each in operator.held(operator.call.outputs)])
    rereads = operator.name in _ROW_WISE.split()
    return walk(launcher, loads + stores, axes, flops=shape.numel(), rereads=rereads)


def _concatenation(operator: Operator, launcher: Launcher) -> None:
    pieces, (out,) = operator.held(operator.call.inputs), operator.call.outputs
    if not 0 < len(pieces) <= _MOST_PIECES:
        return count_bytes(operator, launcher)
    axis = operator.arguments["dim"]
    places = out.split([each.shape[axis] for each in pieces], axis)
    return walk(launcher, operator.loads(pieces) + operator.stores(places))


def count_bytes(operator: Operator, launcher: Launcher) -> None:
    """The last resort: each tensor is read or written once, from its start."""
    call = operator.call
    read, written = (
        [(operator.described(each), distinct_bytes(each)) for each in operator.held(tensors)]
        for tensors in (call.inputs, call.outputs)
    )
    name, other = _SPARSE_READS.get(operator.name, ("", None))
    for first in operator.held([operator.arguments.get(name)]):
        like = (operator.arguments | {"result": call.outputs[0]}).get(other or "")
        size_bytes = 0 if like is None else like.numel() * first.element_size()
        at = [each is first for each in operator.held(call.inputs)].index(True)
        read[at] = read[at][0], min(read[at][1], size_bytes)
    move_bytes(launcher, read, written)


def streaming_model(operator: Operator) -> Model | None:
    call = operator.call
    if call.func is None or call.func.namespace != "aten":
        return None
    if torch.Tag.pointwise in call.func.tags or not call.inputs:
        return elementwise
    return count_bytes if operator.name.startswith("_foreach_") else _MODELS.get(operator.name)


_MODELS: dict[str, Model] = {
    **dict.fromkeys(f"{_MOVES} {_ELEMENTWISE}".split(), elementwise),
    **dict.fromkeys(f"{_REDUCTIONS} {_SCANS} {_ROW_WISE}".split(), _along_axes),
    **dict.fromkeys([*_REARRANGING.split(), *SCATTERS], count_bytes),
    "cat": _concatenation,
}
