"""A whole model against importing torch and transformers and building it, in CPU time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

MODELS = Path(__file__).parents[1] / "examples" / "models"
GB = 1 << 30
LLAMA_MATRIX_BYTES = 2 * 7_504_658_432
LLAMA_CACHE_BYTES = 32 * 2 * 8 * 128 * 2048 * 2
BUILD = """
import json, sys, torch, transformers
config = transformers.AutoConfig.for_model(**json.load(open(sys.argv[1])))
with torch.device("meta"):
    transformers.AutoModelForCausalLM.from_config(config)
"""


def run(*arguments):
    """What a fresh Python prints, its CPU seconds, and its peak memory."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return printed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def model(config, *options):
    printed, seconds, size_bytes = run("-m", "numaloc", "model", config, "--json", *options)
    return json.loads(printed), seconds, size_bytes


def against_building(report_ratio, name, target):
    result, ours, size_bytes = model(MODELS / f"{name}.json")
    _, peer, _ = run("-c", BUILD, MODELS / f"{name}.json")
    report_ratio(
        f"a decode step of {name}, in imports and builds",
        ours / peer,
        target=target,
        ours=f"{ours:.1f} s, {size_bytes / GB:.2f} GB",
        peer=f"{peer:.1f} s",
        at_most=True,
    )
    assert size_bytes < 2 * GB
    return result, ours


def test_llama_decode(report_ratio, tmp_path):
    result, seconds = against_building(report_ratio, "llama-3-8b", 3)
    read_bytes = result["total"]["memory"]["read_bytes"]
    assert read_bytes == pytest.approx(LLAMA_MATRIX_BYTES + LLAMA_CACHE_BYTES, rel=0.05)
    deeper = json.loads((MODELS / "llama-3-8b.json").read_text()) | {"num_hidden_layers": 64}
    (tmp_path / "deeper.json").write_text(json.dumps(deeper))
    _, twice, _ = model(tmp_path / "deeper.json")
    report_ratio(
        "twice the layers of llama-3-8b",
        twice / seconds,
        target=1.5,
        ours=f"{twice:.1f} s",
        peer=f"{seconds:.1f} s",
        at_most=True,
    )


def test_deepseek_decode(report_ratio):
    result, _ = against_building(report_ratio, "deepseek-v3", 10)
    assert not result["memory"]["capacity"]["fits"]


def test_llama_training_holds_what_autograd_saves():
    """Against live bytes that were counted on meta tensors, apart from numaloc."""
    result, _, _ = model(MODELS / "llama-3-8b.json", "--phase", "train", "--checkpoint")
    assert result["checkpointing"]["stored_activation_bytes"] == pytest.approx(13.30 * GB, rel=0.1)
    assert result["memory"]["activation_bytes"] == pytest.approx(1.54 * GB, rel=0.1)
