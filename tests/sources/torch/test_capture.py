"""`capture --torch-ops`: torch's operators among a script's Triton kernels."""

import json

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl
from click.testing import CliRunner
from torch.utils.checkpoint import checkpoint

import numaloc
from numaloc.cli import cli

nn = torch.nn
ROWS, WIDTH = 256, 64
ACTIVATION_BYTES, WEIGHT_BYTES = 4 * ROWS * WIDTH, 4 * WIDTH * WIDTH


@triton.jit
def double(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))


def operand(dispatch, name):
    return next(each for each in dispatch.operands if each.name == name)


def test_operators_and_kernels_meet_on_the_same_addresses(tmp_path):
    with numaloc.capture(torch_ops=True, target="sm_90") as recording:
        x, w = torch.ones(64, 32).half().cuda(), torch.empty(16, 32, device="cuda").half()
        product = x.view(8, 8, 32) @ w.T
        double[(2,)](product, doubled := torch.empty_like(product), 512)
        doubled.relu_()
    numaloc.save(recording.trace, tmp_path / "run.nloc")
    trace = numaloc.load(tmp_path / "run.nloc")
    assert [(each.id, each.kernel, each.origin) for each in trace.dispatches] == [
        (1, "aten::_to_copy", "modelled"),
        (2, "aten::mm", "modelled"),
        (3, "double", "capture"),
        (4, "aten::relu_", "modelled"),
    ]
    _, mm, kernel, relu = trace.dispatches
    weight = operand(mm, "mat2")
    assert (weight.dtype, weight.shape, weight.strides) == ("fp16", (32, 16), (1, 32))
    assert (mm.flops, mm.target, mm.resources.lanes_per_wave) == (2 * 64 * 32 * 16, "sm_90", 32)
    assert operand(mm, "out").base == operand(kernel, "x").base
    assert operand(relu, "self").base == operand(kernel, "y").base
    assert not trace.warnings
    assert trace.lifetimes == recording.trace.lifetimes != ()
    assert any("modelled" in each for each in numaloc.simulate(trace).assumptions)


class Stack(nn.Module):
    def __init__(self, recomputes):
        super().__init__()
        self.recomputes = recomputes
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.SiLU()) for _ in range(6)
        )

    def forward(self, x):
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.recomputes else layer(x)
        return x.sum()


def training(recomputes):
    with numaloc.capture(torch_ops=True) as recording:
        model = Stack(recomputes).cuda()
        model(torch.empty(ROWS, WIDTH, device="cuda")).backward()
    return recording.trace


def test_a_training_pass_names_its_modules_and_holds_what_autograd_saves():
    traces = training(recomputes=False), training(recomputes=True)
    stored, recomputed = map(numaloc.model, traces)
    launches = {(each.module, each.stage, each.kernel) for each in recomputed.kernels}
    assert launches >= {
        ("layers.*.0", "forward", "aten::mm"),
        ("layers.*.0", "recompute", "aten::mm"),
        ("layers.*.0", "backward", "aten::mm"),
        ("layers.*.1", "backward", "aten::silu_backward"),
        ("Stack", "forward", "aten::sum"),
    }
    assert stored.memory.weight_bytes == stored.memory.gradient_bytes == 6 * WEIGHT_BYTES
    # Each operator saves its input, of which the first is the model's own. The rest are scalars.
    assert stored.memory.activation_bytes == pytest.approx(11 * ACTIVATION_BYTES, abs=8)
    assert recomputed.memory.activation_bytes == pytest.approx(5 * ACTIVATION_BYTES, abs=8)
    assert "One layer" in numaloc.simulate(traces[0], ideal=False).to_html()
    with_all, with_few = (numaloc.analyze(each, simulate=False).capacity for each in traces)
    assert with_few.working_set_bytes < with_all.working_set_bytes <= stored.memory.peak_bytes


@pytest.mark.parametrize(("kv_heads", "value_dim", "dropout"), [(2, 16, 0.1), (4, 8, 0.0)])
def test_attention_is_one_kernel_each_way_as_on_a_gpu(kv_heads, value_dim, dropout):
    with numaloc.capture(torch_ops=True, kernel="attention|bmm|dropout") as recording:
        sizes = (4, 16), (kv_heads, 16), (kv_heads, value_dim)
        qkv = [torch.empty(1, h, 40, d, device="cuda", requires_grad=True) for h, d in sizes]
        out = nn.functional.scaled_dot_product_attention(*qkv, None, dropout, enable_gqa=True)
        out.sum().backward()
        x = torch.empty(40, 1, 32, device="cuda")
        layer = nn.MultiheadAttention(32, 4, dropout).cuda()
        nn.functional.dropout(layer(x, x, x, need_weights=False)[0])
    forward = "aten::scaled_dot_product_attention"
    kernels = [each.kernel for each in recording.trace.dispatches]
    assert kernels == [forward, f"{forward}_backward", forward, "aten::native_dropout"]
    assert recording.trace.dispatches[0].flops == 2 * 4 * 40 * 40 * (16 + value_dim)
    assert not recording.trace.warnings


def test_indices_that_would_take_long_to_compute_are_made_up():
    with numaloc.capture(torch_ops=True, kernel="index") as recording:
        scores = torch.randn(4, 1 << 27, device="cuda")
        torch.empty(64, 8, device="cuda")[scores.argmax(1)]
    assert [each.kernel for each in recording.trace.dispatches] == ["aten::index"]
    assert "indices of aten::index were not computed" in recording.trace.warnings[0]


def test_a_script_with_no_triton_kernel_needs_the_flag(tmp_path):
    script, out = tmp_path / "plain.py", str(tmp_path / "out.nloc")
    script.write_text("import torch\ntorch.ones(9, device='cuda').exp()")
    assert "--torch-ops" in CliRunner().invoke(cli, ["capture", "-o", out, str(script)]).stderr
    done = CliRunner().invoke(cli, ["capture", "--torch-ops", "--json", "-o", out, str(script)])
    listed = [(each["kernel"], each["origin"]) for each in json.loads(done.stdout)["dispatches"]]
    assert listed == [("aten::ones", "modelled"), ("aten::exp", "modelled")]
    for command in ("list", "simulate", "analyze", "model"):
        assert "modelled" in CliRunner().invoke(cli, [command, out]).stdout.split("Assumed")[0]
