"""Attention, the KV cache and routing as engines have them, in place of transformers' own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.contents import Contents
from numaloc.sources.torch.gpu import StandInGpu
from numaloc.sources.torch.hugging_face.options import StepOptions
from numaloc.sources.torch.lifetimes import Ledger
from numaloc.sources.torch.lowering.matrices import ATTENTION
from numaloc.sources.torch.tensors import CARRIER, Layout, Tensor, unseen
from numaloc.sources.workloads.builtin.layouts import group_size
from numaloc.sources.workloads.index import Integers

Launch = Callable[[Call], None]


class _FusedAttention(torch.autograd.Function):  # type: ignore[misc]
    """One kernel each way, for any heads and widths, with no mask in memory."""

    @staticmethod
    def forward(ctx: Any, launch: Launch, settings: dict[str, Any], *tensors: Tensor) -> Tensor:
        query, _, value = tensors[:3]
        batch, heads, tokens, _ = query.shape
        out = query.new_empty(batch, tokens, heads, value.shape[3]).transpose(1, 2)
        written = [("out", out)]
        if any(ctx.needs_input_grad):
            written.append(("logsumexp", query.new_empty(query.shape[:3], dtype=torch.float32)))
            ctx.save_for_backward(*tensors, *(tensor for _, tensor in written))
            ctx.launch, ctx.settings = launch, settings
        read = [*zip(("query", "key", "value", "rotary_key"), tensors, strict=False)]
        launch(Call(ATTENTION, kwargs=settings, read=read, written=written))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = [
            *zip(("query", "key", "value", "out", "logsumexp"), ctx.saved_tensors, strict=True)
        ]
        written = [(f"grad_{name}", torch.empty_like(tensor)) for name, tensor in saved[:3]]
        read = [("grad_out", gradient), *saved]
        ctx.launch(Call(f"{ATTENTION}_backward", kwargs=ctx.settings, read=read, written=written))
        return None, None, *(tensor for _, tensor in written)


class _GroupedProduct(torch.autograd.Function):  # type: ignore[misc]
    """Torch's meta kernel takes only bfloat16, in rows of whole vectors."""

    @staticmethod
    def forward(ctx: Any, launch: Launch, rows: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights, ends)
        ctx.launch = launch
        return _multiplied(launch, rows, weights, ends, rows.new_empty(len(rows), weights.shape[2]))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weights, ends = ctx.saved_tensors
        of_rows = _multiplied(ctx.launch, gradient, weights.mT, ends, torch.empty_like(rows))
        of_weights = _multiplied(ctx.launch, rows.mT, gradient, ends, torch.empty_like(weights))
        return None, of_rows, of_weights, None


def _multiplied(launch: Launch, left: Tensor, right: Tensor, ends: Tensor, out: Tensor) -> Tensor:
    read = [("self", left), ("mat2", right), ("offs", ends)]
    launch(Call("_grouped_mm", read=read, written=[("out", out)]))
    return out


class Engine:
    """`token_bytes` has, for each layer's cache, a token's bytes and the most that it keeps."""

    def __init__(self, gpu: StandInGpu, ledger: Ledger, options: StepOptions) -> None:
        self._gpu, self._ledger, self._options = gpu, ledger, options
        self.token_bytes: list[tuple[int, int | None]] = []
        self._absorbed: set[Any] = set()
        self._routes: dict[tuple[int, int, int], Integers] = {}

    def attention(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any, **given: Any
    ) -> tuple[Tensor, None]:
        """Transformers' interface: the result is indexed [batch, token, head, dim]."""
        settings = {"is_causal": True, "window": given.get("sliding_window")}
        group_size(query.shape[1], key.shape[1])  # refuses heads that cannot be shared out
        if module not in self._absorbed:
            out = _FusedAttention.apply(self._launch, settings, query, key, value)
            return out.transpose(1, 2), None
        latent, rotary_key = key, value
        heads, plain = query.shape[1], query.shape[3] - rotary_key.shape[3]
        up = module.kv_b_proj.weight.view(heads, -1, latent.shape[3])
        by_head = query[:, :, 0].transpose(0, 1)
        query = torch.cat([by_head[..., :plain] @ up[:, :plain], by_head[..., plain:]], dim=-1)
        query = query.transpose(0, 1)[:, :, None]
        out = _FusedAttention.apply(self._launch, settings, query, latent, latent, rotary_key)
        return (out[:, :, 0].transpose(0, 1) @ up[:, plain:].mT).transpose(0, 1)[:, None], None

    def grouped_product(self, rows: Tensor, weights: Tensor, offs: Tensor) -> Tensor:
        return _GroupedProduct.apply(self._launch, rows.to(weights.dtype), weights, offs)

    def absorb_latent_attention(self, model: Any) -> None:
        """For decode: the projections of K and V move to the query and the output."""
        for module in model.modules():
            if hasattr(module, "expand_kv") and hasattr(module, "kv_b_proj"):
                module.expand_kv = lambda latent, rotary_key: (latent, rotary_key)
                self._absorbed.add(module)

    def keep_in_place(self, layer: Any) -> None:
        """Give one layer of a `DynamicCache` room for the whole context, as if it were there."""
        tokens, window = self._options.tokens, getattr(layer, "sliding_window", None)
        kept, is_decode = min(tokens, window or tokens), self._options.phase == "decode"

        def update(keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
            layer.keys, layer.values = (self._reserve(each, kept) for each in (keys, values))
            self.token_bytes.append(((layer.keys.nbytes + layer.values.nbytes) // kept, window))
            for cached, new in ((layer.keys, keys), (layer.values, values)):
                cached[:, :, -new.shape[2] :].copy_(new[:, :, -kept:])
            return (layer.keys, layer.values) if is_decode else (keys, values)

        layer.update = update
        layer.get_seq_length = lambda: (tokens - 1) * is_decode
        layer.get_mask_sizes = lambda _: (kept, tokens - kept) if is_decode else (tokens, 0)

    def routed(self, top_k: Callable[..., Any]) -> Callable[..., Any]:
        """`torch.topk`, with seeded indices where the scores are unknown."""

        def choose(scores: Tensor, k: int, dim: int = -1, *args: Any, **kwargs: Any) -> Any:
            result, device = top_k(scores, k, dim, *args, **kwargs), self._gpu.device
            with unseen():
                if device.holds(indices := result.indices) and device.unknown_in(indices):
                    allocation = device.own(indices)
                    allocation.replace(contents := Contents(allocation.size_bytes))
                    allocation.uncomputed = None
                    target = Layout.of(indices).on(contents.host()).movedim(dim, -1)
                    route = self._route(indices.numel() // k, scores.shape[dim], k)
                    target.copy_(torch.from_numpy(route).view(target.shape))
            return result

        return choose

    def _route(self, tokens: int, experts: int, k: int) -> Integers:
        """Every layer has the same draw, so that the layers can be folded."""
        if (key := (tokens, experts, k)) not in self._routes:
            random = np.random.default_rng(self._options.seed)
            log_shares = -self._options.skew * np.log1p(random.permutation(experts))
            # With Gumbel noise, the top k are a draw by those shares without replacement.
            noisy = log_shares + random.gumbel(size=(tokens, experts))
            self._routes[key] = np.ascontiguousarray(np.argsort(-noisy)[:, :k])
        return self._routes[key]

    def _reserve(self, like: Tensor, tokens: int) -> Tensor:
        with unseen():
            shape = *like.shape[:2], tokens, *like.shape[3:]
            cached = torch.empty(shape, dtype=like.dtype, device=CARRIER)
            # It is older than this step's temporaries, so it cannot lie where one was.
            self._gpu.device.track(cached.untyped_storage(), fresh=True)
        self._ledger.mark(cached, "kv_cache", from_start=True)
        return cached

    def _launch(self, call: Call) -> None:
        with unseen():
            self._gpu.operators.foreign_call(call, f"a result of {call.name}")
