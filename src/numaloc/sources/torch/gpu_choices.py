"""What torch does for a GPU's tensors and not for meta ones: autocast, and fused operators."""

from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional

from numaloc.sources.torch.tensors import Tensor, map_leaves, tensors_in

# PyTorch's lists for CUDA autocast, by the names that these functions have in Python.
_TO_HALF = frozenset(
    "addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc convolution "  # noqa: SIM905
    "conv_transpose1d conv_transpose2d conv_transpose3d einsum gru_cell linalg_multi_dot linear "
    "linalg_vecdot lstm_cell matmul mm multi_head_attention_forward mv prelu rnn_relu_cell "
    "rnn_tanh_cell scaled_dot_product_attention __matmul__ __rmatmul__".split()
)
_TO_SINGLE = frozenset(
    "acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity "  # noqa: SIM905
    "cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss "
    "interpolate kl_div l1_loss layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log "
    "log10 log1p log2 log_softmax logsumexp margin_ranking_loss mse_loss multi_margin_loss "
    "multilabel_margin_loss nll_loss norm normalize pdist poisson_nll_loss pow prod reciprocal "
    "renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin softplus sum tan "
    "triplet_margin_loss __pow__ __rpow__ __rdiv__ __rtruediv__".split()
)
_TO_WIDEST = frozenset(
    "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot "  # noqa: SIM905
    "vdot".split()
)
_CAST = (torch.float16, torch.bfloat16, torch.float32)
_ANY_ATTENTION = functional.scaled_dot_product_attention


def as_on_a_gpu(func: Any, args: Any, kwargs: Any, fuses_all_attention: bool) -> Any:
    if torch.is_autocast_enabled("cuda") and (dtype := _autocast_dtype(func, args, kwargs)):

        def cast(tensor: Tensor) -> Tensor:
            return tensor.to(dtype) if tensor.is_meta and tensor.dtype in _CAST else tensor

        args, kwargs = map_leaves((args, kwargs), torch.Tensor, cast)
    attention = partial(_attention, fuses_all_attention)
    if func is functional.multi_head_attention_forward:  # no mode sees the calls within it
        with patch.object(functional, "scaled_dot_product_attention", attention):
            return func(*args, **kwargs)
    if func is functional.dropout:
        return _dropout(*args, **kwargs)
    return (attention if func is _ANY_ATTENTION else func)(*args, **kwargs)


def _dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """One operator, which keeps a byte for each element."""
    if training and not inplace and 0 < p < 1 and input.numel():
        return torch.native_dropout(input, p, True)[0]
    return functional.dropout(input, p, training, inplace)


def _autocast_dtype(func: Any, args: Any, kwargs: Any) -> Any:
    name = getattr(func, "__name__", "").partition(".")[0]
    if kwargs.get("out") is not None or kwargs.get("dtype") is not None:
        return None
    if name in _TO_WIDEST and any(each.dtype == torch.float32 for each in tensors_in(args)):
        return torch.float32
    if name in _TO_HALF:
        return torch.get_autocast_dtype("cuda")
    return torch.float32 if name in _TO_SINGLE else None


def _attention(
    fuses_all: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """One operator that stores no scores. The host's is taken, since it can also give values."""
    tensors, mask = (query, key, value), attn_mask
    fits = (
        all(each.dim() == 4 and each.stride(-1) == 1 and each.numel() for each in tensors)
        and len({(each.dtype, each.shape[0]) for each in tensors}) == 1
        and key.shape == (*value.shape[:3], query.shape[3])
        and (query.shape[1] % key.shape[1] == 0 if enable_gqa else query.shape[1] == key.shape[1])
        and (mask is None or (mask.dim() in (2, 4) and not mask.requires_grad))
    )
    is_plain = not dropout_p and key.shape == value.shape
    is_flash = key.shape == value.shape and mask is None
    if not (fits and (is_plain or (fuses_all and (is_flash or query.shape[1] == key.shape[1])))):
        return _ANY_ATTENTION(
            *tensors, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(~mask, -torch.inf)
    if is_flash and not is_plain:
        flash = torch.ops.aten._scaled_dot_product_flash_attention
        return flash(*tensors, dropout_p, is_causal, scale=scale)[0]
    if not is_plain:
        bias = None if mask is None else mask.expand(*query.shape[:3], key.shape[2])
        general = torch.ops.aten._scaled_dot_product_efficient_attention
        return general(*tensors, bias, True, dropout_p, is_causal, scale=scale)[0]
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return fused(*tensors, 0.0, is_causal, attn_mask=mask, scale=scale)[0]
