"""Launches of SGLang's and conch's kernels, which come from their own packages."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.sources.triton.helpers import halves, ints


def sglang_file(name):
    """One kernel file, without the package around it, whose dependencies are not installed."""
    package = importlib.util.find_spec("sglang")
    if package is None:
        pytest.skip("run pip install --no-deps -r tests/capture/requirements.txt")
    path = Path(package.origin).parent / f"srt/layers/attention/triton_ops/{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    is_hip = torch.version.hip is not None
    sys.modules["sglang.srt.utils"] = SimpleNamespace(
        is_hip=lambda: is_hip, is_cuda=lambda: not is_hip
    )
    try:
        spec.loader.exec_module(module)
    finally:
        del sys.modules["sglang.srt.utils"]
    return module


def decode_call(lengths, heads, kv_heads, dim=128, splits=2, device="cuda"):
    """A function that runs SGLang's two stages on tokens in shuffled slots. With `dim` 576 it is
    MLA, and V is a view of K."""

    def zeros(*shape, dtype=torch.float16):
        return torch.zeros(*shape, device=device, dtype=dtype)

    batch, tokens, value_dim = len(lengths), sum(lengths), min(dim, 512)
    q, k, out = (
        zeros(batch, heads, dim),
        zeros(tokens, kv_heads, dim),
        zeros(batch, heads, value_dim),
    )
    v = k[..., :512] if dim == 576 else torch.zeros_like(k)
    starts = torch.tensor([0, *lengths], device=device).cumsum(0).int()
    slots = torch.randperm(tokens, device=device)
    logits = zeros(batch, heads, splits, value_dim, dtype=torch.float32)
    lse = zeros(batch, heads, splits, dtype=torch.float32)
    split_counts = zeros(batch, dtype=torch.int32) + splits
    decode = sglang_file("decode_attention").decode_attention_fwd
    return lambda: decode(
        q, k, v, out, starts, slots, logits, lse, split_counts, splits, dim**-0.5, 1.0, 1.0
    )


def prefill():
    q, k, v, out = (halves(330, 2, 64) for _ in range(4))
    attend = sglang_file("prefill_attention").context_attention_fwd
    attend(q, k, v, out, ints([0, 200]), ints([200, 130]), 200)


def conch_paged_attention():
    ops = pytest.importorskip("conch.ops.attention.paged_attention")
    table = torch.randperm(12, device="cuda").int().reshape(2, 6)
    ops.paged_attention(
        halves(2, 8, 64), halves(12, 16, 2, 64), halves(12, 16, 2, 64), table, ints([90, 37])
    )


def conch_rms_norm():
    ops = pytest.importorskip("conch.ops.normalization.rms_norm")
    ops.rms_norm(halves(6, 5120), halves(5120), 1e-6)
