"""The operators that multiply matrices, and attention."""

from dataclasses import replace

import numpy as np

from numaloc.sources.torch.lowering.operator import (
    Model,
    NoModelError,
    Operator,
    broadcast,
    offsets_bytes,
)
from numaloc.sources.torch.models.attention import attend, attend_backward
from numaloc.sources.torch.models.launcher import Launcher
from numaloc.sources.torch.models.products import Matrices, Products, multiply
from numaloc.sources.torch.tensors import Tensor
from numaloc.sources.workloads.builtin.attention_backward import Attention
from numaloc.sources.workloads.index import Integers

ATTENTION = "scaled_dot_product_attention"
GROUPED = ("_grouped_mm", "_scaled_grouped_mm")

# The parameters that are the two factors, and the one that is added.
_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "_int_mm", "_scaled_mm", "_scaled_mm_v2"), "self mat2 bias"),
    **dict.fromkeys(("addmm", "_addmm_activation"), "mat1 mat2 self"),
    "baddbmm": "batch1 batch2 self",
    "mv": "self vec bias",
    "addmv": "mat vec self",
}
_FUSED_ATTENTIONS = ("flash_attention_for_cpu", "flash_attention", "efficient_attention")


def _matrices(operator: Operator, view: Tensor, offsets: Integers | None = None) -> Matrices:
    """One for each position along the leading axes, unless `offsets` cut up a single one."""
    whole = operator.described(view)
    matrix = replace(whole, shape=whole.shape[-2:], strides_bytes=whole.strides_bytes[-2:])
    return Matrices(matrix, offsets_bytes(view, view.dim() - 2) if offsets is None else offsets)


def _product(operator: Operator, launcher: Launcher) -> None:
    *factors, summand = _PRODUCTS[operator.name].split()
    a, b = (operator.arguments[name] for name in factors)
    addend = operator.arguments.get(summand)
    c = operator.call.outputs[0]
    is_added = operator.arguments.get("beta", 1) != 0
    addends = [broadcast(each, c.shape) for each in operator.held([addend] * is_added)]
    if b.dim() == 1:
        b, c, *addends = (each[:, None] for each in (b, c, *addends))
    left, right, out, *added = (_matrices(operator, each) for each in (a, b.mT, c, *addends))
    m, n, k = (np.full(len(out.offsets_bytes), each) for each in (*c.shape[-2:], a.shape[-1]))
    multiply(launcher, Products(left, right, out, added, m, n, k))


def _grouped_product(operator: Operator, launcher: Launcher) -> None:
    """A factor with two axes is cut at `offs`: along its own axis, or if both are, along k."""
    a, b, ends = (operator.arguments[name] for name in ("self", "mat2", "offs"))
    views = {"mk": a, "nk": b.mT, "mn": operator.call.outputs[0]}
    extents = {"m": a.shape[-2], "n": b.shape[-1], "k": a.shape[-1]}
    cut = {(2, 3): "m", (3, 2): "n", (2, 2): "k"}.get((a.dim(), b.dim()), "")
    sizes = {axis: np.full(len(ends) if cut else len(a), size) for axis, size in extents.items()}
    if cut:
        sizes[cut] = _group_sizes(operator, ends, extents[cut])
    if not (sizes["m"] * sizes["n"] * sizes["k"]).any():
        raise NoModelError

    def matrices(axes: str, view: Tensor) -> Matrices:
        if view.dim() == 3:
            return _matrices(operator, view)
        stride_bytes = view.stride(axes.index(cut)) * view.element_size()
        return _matrices(operator, view, (sizes[cut].cumsum() - sizes[cut]) * stride_bytes)

    left, right, out = (matrices(*each) for each in views.items())
    multiply(launcher, Products(left, right, out, (), sizes["m"], sizes["n"], sizes["k"]))


def _group_sizes(operator: Operator, ends: Tensor, extent: int) -> Integers:
    if (values := operator.values(ends)) is not None:
        return np.diff(np.maximum.accumulate(values.clip(0, extent)), prepend=0)
    operator.invents_indices = True
    return np.bincount(np.arange(extent) % len(ends), minlength=len(ends))


def _attention_of(operator: Operator, *views: Tensor) -> Attention:
    q, k, v, out = views
    is_causal = bool(operator.arguments.get("is_causal"))
    if is_causal and operator.call.func:  # torch's mask starts from the first key
        k, v = (each[:, :, : q.shape[2]] for each in (k, v))
    if q.dim() != 4:
        raise NoModelError
    q, k, v, out = map(operator.described, (q, k, v, out))
    return Attention(q, k, v, out, is_causal, operator.arguments.get("window"))


def _attention(operator: Operator, launcher: Launcher) -> None:
    given, (out, *others) = operator.arguments, operator.call.outputs
    work = _attention_of(operator, given["query"], given["key"], given["value"], out)
    shape = *work.q.shape[:3], given["key"].shape[2]
    masks = operator.held([given.get("attn_mask"), given.get("attn_bias")])
    extras = {
        "mask": [broadcast(each, shape) for each in masks],
        "logsumexp": [each for each in operator.held(others[:1]) if each.dim() == 3],
        "more_keys": operator.held([given.get("rotary_key")]),
    }
    attend(launcher, work, **{name: operator.described(v[0]) for name, v in extras.items() if v})


def _attention_backward(operator: Operator, launcher: Launcher) -> None:
    given = operator.arguments
    values = _attention_of(operator, *(given[name] for name in ("query", "key", "value", "out")))
    if len(operator.call.outputs) < 3:
        raise NoModelError
    gradients = _attention_of(operator, *operator.call.outputs[:3], operator.call.inputs[0])
    attend_backward(launcher, values, gradients, operator.described(given["logsumexp"]))


_ATTENTIONS = (ATTENTION, *(f"_scaled_dot_product_{each}" for each in _FUSED_ATTENTIONS))
MODELS: dict[str, Model] = {
    **dict.fromkeys(_PRODUCTS, _product),
    **dict.fromkeys(GROUPED, _grouped_product),
    **dict.fromkeys(_ATTENTIONS, _attention),
    **{f"{each}_backward": _attention_backward for each in _ATTENTIONS},
}
