"""Models from their configurations, against the closed forms of their sizes."""

import functools
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import numaloc
from numaloc.cli import cli
from numaloc.cost.step.results import Timeline
from numaloc.sources.torch.hugging_face.options import StepOptions

MACHINE = numaloc.load_machine("mi300x").with_fields({"cus_per_die": 2, "llc.size_bytes": "1 MB"})
VOCABULARY, WIDTH, INNER, LAYERS, HEADS, KV_HEADS, HEAD = 512, 256, 384, 2, 8, 2, 32
LLAMA = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": 8192,
}
MIXTRAL = LLAMA | {"model_type": "mixtral", "num_local_experts": 16, "num_experts_per_tok": 2}
MLA = LLAMA | {
    "model_type": "deepseek_v3",
    "num_key_value_heads": HEADS,
    "q_lora_rank": 64,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
}
ATTENTION_WEIGHTS = 2 * WIDTH * (HEADS + KV_HEADS) * HEAD
MATRIX_WEIGHTS = LAYERS * (ATTENTION_WEIGHTS + 3 * WIDTH * INNER) + VOCABULARY * WIDTH
TOKEN_BYTES = LAYERS * 2 * KV_HEADS * HEAD * 2


def needs_transformers(test):
    def run(*args, **kwargs):
        pytest.importorskip("transformers")
        return test(*args, **kwargs)

    return pytest.mark.extras(functools.wraps(test)(run))


def step_of(config, phase, tokens, **options):
    """The operators and the memory of a step, with no simulation."""
    from numaloc.sources.torch.hugging_face.step import trace_step
    from numaloc.sources.torch.modelled import OperatorModels

    options = StepOptions(phase, tokens, **options)
    step = trace_step(config, options, MACHINE, OperatorModels(MACHINE))
    assert not step.warnings
    return step.instances, Timeline(step.instances, (), step.lifetimes).memory(MACHINE)


def read_bytes(instances, kernel, operand):
    return sum(
        use.read_bytes
        for each in instances
        for own, use in zip(each.operands, each.pattern.uses, strict=True)
        if kernel in each.pattern.dispatch.kernel and own.name == operand
    )


@needs_transformers
def test_decode_reads_its_matrices_and_its_cache_once(tmp_path):
    result = numaloc.model(LLAMA, MACHINE, tokens=1000, batch=2)
    cache_bytes = 2 * 1000 * TOKEN_BYTES
    assert result.memory.kv_cache_bytes == cache_bytes
    others = VOCABULARY * WIDTH + (2 * LAYERS + 1) * WIDTH
    assert result.memory.weight_bytes == pytest.approx(2 * (MATRIX_WEIGHTS + others), abs=256)
    assert result.total.memory.read_bytes == pytest.approx(2 * MATRIX_WEIGHTS + cache_bytes, 0.05)
    assert result.total.memory.written_bytes < cache_bytes / 4
    assert result.tokens_per_second == 2 / result.total.seconds
    (down,) = (each for each in result.kernels if each.module == "model.layers.*.mlp.down_proj")
    assert (down.launches, down.origin, down.flops) == (2, "modelled", 4 * LAYERS * WIDTH * INNER)
    assert "One layer" in result.to_html()

    numaloc.save(result.trace, tmp_path / "step.nloc")
    again = numaloc.model(tmp_path / "step.nloc", MACHINE)
    assert again.memory.peak_bytes == result.memory.peak_bytes
    assert again.total.seconds == pytest.approx(result.total.seconds, 0.02)
    assert {(x.kernel, x.module) for x in again.kernels} == {
        (x.kernel, x.module) for x in result.kernels
    }


@needs_transformers
@pytest.mark.parametrize("phase", ["decode", "prefill"])
def test_the_largest_step_fits_and_a_larger_one_does_not(phase):
    small = MACHINE.with_fields({"memory.size_bytes": "4 MB"})
    memory = numaloc.model(LLAMA, small, phase=phase, tokens=40).memory
    for name, most in (("batch", memory.largest_batch), ("tokens", memory.largest_tokens)):
        at, past = (
            step_of(LLAMA, phase, **{"tokens": 40} | {name: size})[1].peak_bytes
            for size in (most, most + most // 20 + 1)
        )
        assert at <= small.memory.size_bytes < past


@needs_transformers
def test_checkpointing_keeps_only_each_layers_input():
    result = numaloc.model(LLAMA, MACHINE, phase="train", tokens=64, checkpoint=True)
    # A norm saves its input in fp32 and two results. The loss saves its log-softmax in fp32.
    norm, head = 8 * WIDTH, 8 * WIDTH + 4 * VOCABULARY
    layer = 2 * norm + 2 * 2 * (HEADS + KV_HEADS) * HEAD + 2 * 4 * INNER
    trade = result.checkpointing
    assert trade.stored_activation_bytes == pytest.approx(64 * (LAYERS * layer + head), 0.03)
    assert result.memory.activation_bytes == pytest.approx(64 * (LAYERS * 2 * WIDTH + head), 0.04)
    assert result.memory.gradient_bytes == pytest.approx(result.memory.weight_bytes, abs=256)
    recomputing = sum(each.seconds for each in result.kernels if each.stage == "recompute")
    assert trade.added_seconds == pytest.approx(recomputing, 0.15)
    assert "Checkpointing cuts the activations" in str(result)


@needs_transformers
def test_a_token_reads_only_its_own_experts_and_skew_makes_tokens_share_them():
    def experts_read(**options):
        instances, _ = step_of(MIXTRAL | {"dtype": "float16"}, "decode", 16, **options)
        return read_bytes(instances, "_grouped_mm", "mat2") / (LAYERS * 2 * 3 * WIDTH * INNER)

    assert experts_read() == 2
    assert experts_read(batch=48) == 16
    assert 2 <= experts_read(batch=48, skew=4) == experts_read(batch=48, skew=4) <= 8


@needs_transformers
def test_experts_are_trained():
    instances, memory = step_of(MIXTRAL | {"num_hidden_layers": 1}, "train", 24)
    patterns = (each.pattern.dispatch for each in instances)
    flops = sum(each.flops for each in patterns if each.kernel == "aten::_grouped_mm")
    assert flops == 6 * 24 * 2 * 3 * WIDTH * INNER
    assert memory.gradient_bytes == pytest.approx(memory.weight_bytes, abs=256)


@needs_transformers
def test_latent_attention_reads_its_compressed_cache_once():
    instances, memory = step_of(MLA, "decode", 500)
    assert memory.kv_cache_bytes == LAYERS * 500 * (64 + 16) * 2
    keys = (read_bytes(instances, "attention", name) for name in ("key", "rotary_key"))
    assert sum(keys) == memory.kv_cache_bytes
    assert memory.peak_bytes - memory.weight_bytes < 1.2 * memory.kv_cache_bytes


@needs_transformers
def test_a_window_bounds_the_cache_and_the_scores():
    windowed = LLAMA | {"model_type": "mistral", "sliding_window": 32}
    assert step_of(windowed, "decode", 300)[1].kv_cache_bytes == 32 * TOKEN_BYTES
    instances, _ = step_of(windowed, "prefill", 300)
    patterns = (each.pattern.dispatch for each in instances)
    flops = {each.flops for each in patterns if "attention" in each.kernel}
    assert flops == {4 * HEADS * HEAD * (32 * 300 - 32 * 31 // 2)}


@needs_transformers
def test_no_code_that_a_configuration_names_is_run(tmp_path):
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    named = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    named |= {"_attn_implementation": "someone/kernel", "quantization_config": {"bits": 4}}
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | named), encoding="utf-8-sig")
    done = CliRunner().invoke(cli, ["model", str(tmp_path), "--tokens", "8", "--json"])
    assert json.loads(done.stdout)["memory"]["kv_cache_bytes"] == 8 * TOKEN_BYTES
    assert "quantization_config is not followed" in done.stderr
    with pytest.raises(numaloc.InputError, match="runs no code that a configuration names"):
        numaloc.model(named | {"model_type": "own"})


@needs_transformers
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "no decoder-only"),
        ({"hidden_size": "wide"}, "could not be built"),
        ({"num_key_value_heads": 3}, "must be a multiple"),
        ({"vocab_size": 1 << 40}, "past the limit"),
    ],
)
def test_a_model_that_cannot_run_is_refused(change, message):
    with pytest.raises(numaloc.InputError, match=message):
        numaloc.model(LLAMA | change)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (json.dumps(LLAMA), "--checkpoint", "add --phase train"),
        (json.dumps(LLAMA), "--tokens 0", "tokens must be"),
        (json.dumps(LLAMA), "--skew nan", "skew must be"),
        (json.dumps(LLAMA), "--phase prefill --batch 9999", "over the limit"),
        (json.dumps(LLAMA | {"num_hidden_layers": 10**9}), "", "1 to 1,024 layers"),
        (json.dumps(LLAMA)[:-1], "", "is not JSON"),
        ('{"hidden_size": 8}', "--tokens 8", 'has no "model_type"'),
    ],
)
def test_bad_input_is_named_before_any_work(tmp_path, text, options, message):
    Path(path := tmp_path / "model.json").write_text(text)
    done = CliRunner().invoke(cli, ["model", str(path), *options.split()])
    assert done.exit_code == 2
    assert re.search(f"^error: .*{re.escape(message)}", done.stderr)


@needs_transformers
def test_compare_sets_two_batch_sizes_and_chips_side_by_side(tmp_path):
    (path := tmp_path / "model.json").write_text(json.dumps(LLAMA | {"num_hidden_layers": 1}))
    options = "--set tokens=16 --set-b batch=4 --machine-b h100 --json"
    result = json.loads(CliRunner().invoke(cli, ["compare", str(path), *options.split()]).stdout)
    assert (result["a"]["machine"], result["b"]["machine"]) == ("mi300x", "h100")
    rates, seconds = result["step"]["tokens_per_second"], result["total"]["seconds"]
    assert rates["ratio"] == pytest.approx(4 / seconds["ratio"])
    (head,) = (each for each in result["pairs"] if each["kernel_a"] == "lm_head aten::mm")
    assert (head["kernel_b"], head["flops"]["ratio"]) == (head["kernel_a"], 4)
    assert sum(each["seconds"]["b"] or 0 for each in result["pairs"]) == pytest.approx(seconds["b"])
    refused = CliRunner().invoke(cli, ["compare", str(path), "--schedule-b", "contiguous"])
    assert "--schedule-b needs a trace" in refused.stderr
