"""Whole models against published tokens a second: `python -m validation.end_to_end`.

No constant was fitted to these figures. A run that was compiled is compared with the
estimate for fused chains, and an eager one with the plain total.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numaloc

TOLERANCE = 0.2

_LLAMA_3_8B = json.loads(
    (Path(__file__).parents[1] / "examples/models/llama-3-8b.json").read_text(encoding="utf-8")
)
_LLAMA_2 = {"model_type": "llama", "vocab_size": 32000, "max_position_embeddings": 4096}
_SIZES = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
CONFIGS: dict[str, Mapping[str, Any]] = {
    "Llama-2-7B": _LLAMA_2 | dict(zip(_SIZES, (4096, 11008, 32, 32), strict=True)),
    "Llama-2-13B": _LLAMA_2 | dict(zip(_SIZES, (5120, 13824, 40, 40), strict=True)),
    "Llama-3-8B": _LLAMA_3_8B,  # Llama-3.1-8B has the same sizes
}


@dataclass(frozen=True)
class Measurement:
    """`miss` is the cause of an error past the tolerance, where one is known."""

    source: str
    model: str
    machine: str
    tokens_per_second: float
    compiled: bool
    # These scripts generate 200 tokens from a prompt of about 5, and attend over all the cache.
    step: Mapping[str, Any] = field(default_factory=lambda: {"tokens": 205})
    miss: str = ""


MEASUREMENTS = (
    # github.com/meta-pytorch/gpt-fast at 6ecad9b, README.md. The GPU was limited to 330 W.
    Measurement("gpt-fast", "Llama-2-7B", "a100-80gb", 104.9, compiled=True),
    Measurement("gpt-fast", "Llama-3-8B", "a100-80gb", 93.89, compiled=True),
    # github.com/pytorch/ao at 002ba19, torchao/quantization/README.md.
    Measurement(
        "torchao",
        "Llama-3-8B",
        "h100",
        126.90,
        compiled=True,
        miss="that run moved 1.9 TB/s, 57% of an H100 SXM's peak, where the A100 runs reach 69%; "
        "its source does not say which H100 it had",
    ),
    # github.com/pytorch/ao at 054717e, torchao/_models/llama/benchmark_results.txt.
    Measurement(
        "torchao",
        "Llama-2-7B",
        "a100-80gb",
        22.97,
        compiled=False,
        miss="the host cannot issue launches fast enough: compiled, the same script does 107",
    ),
    # github.com/pytorch/torchtitan at 0413364, docs/performance.md: for each of 64 GPUs, with no
    # checkpointing. It includes FSDP's communication and the optimiser.
    Measurement(
        "torchtitan",
        "Llama-2-13B",
        "a100-80gb",
        2162,
        compiled=False,
        step={"phase": "train", "batch": 2, "tokens": 4096},
    ),
)


@cache
def _rates(model: str, machine: str, **step: Any) -> tuple[float, float]:
    """Tokens a second as the operators stand, and with their chains fused."""
    result = numaloc.model(CONFIGS[model], machine, **step)
    rate = result.tokens_per_second
    return rate, rate * result.total.seconds / result.fused_seconds


def main() -> int:
    if not find_spec("transformers"):
        print("Whole models need transformers, and are left out; `make extras` adds it.")
        return 0
    print(f"{'tokens a second':49} measured   plain   fused   error")
    failed = False
    for each in MEASUREMENTS:
        plain, fused = _rates(each.model, each.machine, **each.step)
        error = (fused if each.compiled else plain) / each.tokens_per_second - 1
        is_close = abs(error) <= TOLERANCE
        failed |= not (is_close or each.miss)
        verdict = "ok" if is_close else f"missed: {each.miss}" if each.miss else "FAILED"
        how = f"{'compiled' if each.compiled else 'eager'} {each.step.get('phase', 'decode')}"
        print(
            f"{each.source:10} {each.model:11} {each.machine:9} {how:16} "
            f"{each.tokens_per_second:8.1f} {plain:7.1f} {fused:7.1f} {error:+7.0%}  {verdict}",
            flush=True,
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
