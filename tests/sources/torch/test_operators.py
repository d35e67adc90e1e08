"""The models of torch's operators, lane by lane against what the host's torch reads and writes."""

from collections import Counter

import numpy as np
import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")

from numaloc.machines import load_machine
from numaloc.sources.targets import TARGETS
from numaloc.sources.torch.gpu import StandInGpu
from numaloc.sources.torch.modelled import OperatorModels
from numaloc.sources.torch.models import streams
from numaloc.sources.torch.recorder import OperatorRecorder
from numaloc.sources.torch.tensors import tensors_in
from numaloc.trace.instances import dispatches_of
from numaloc.trace.model import Operation
from tests.programs import accesses_of

F = torch.nn.functional


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, device="cuda", dtype=dtype)


def ints(values, dtype=torch.int64):
    return torch.tensor(values, device="cuda", dtype=dtype)


def byte_addresses(tensor):
    """As [*shape, byte]."""
    places = np.indices(tensor.shape).reshape(tensor.dim(), tensor.numel()).T
    size = tensor.element_size()
    firsts = tensor.data_ptr() + places @ np.array(tensor.stride(), np.int64) * size
    return np.add.outer(firsts, np.arange(size)).reshape(*tensor.shape, size)


def distinct(arrays):
    return np.unique(np.concatenate([np.empty(0, np.int64), *(each.ravel() for each in arrays)]))


class Run:
    """Calls `operator` twice, on two sets of tensors. The second call is the one looked at."""

    def __init__(self, make, operator, machine="mi300x"):
        machine, instances = load_machine(machine), []
        gpu = StandInGpu(
            TARGETS[machine.target], pytest.fail, lambda c: instances.append(recorder.instance(c))
        )
        recorder = OperatorRecorder(gpu.device, OperatorModels(machine))
        with gpu.running():
            kept = operator(*(first := make())), first
            arguments = make()
            earlier = len(instances)
            results = tensors_in(operator(*arguments))
            self.inputs = [byte_addresses(each) for each in arguments]
            self.outputs = [byte_addresses(each) for each in results]
        del kept
        self.warnings = recorder.models.warnings
        self.dispatch = dispatches_of(filter(None, instances[earlier:]))[-1]
        assert instances[-1].pattern in [each.pattern for each in instances[:earlier] if each]
        touched = {operation: [np.empty(0, np.int64)] for operation in Operation}
        for access in accesses_of(self.dispatch):
            lanes = np.add.outer(np.unique(access.addresses), np.arange(access.width_bytes))
            touched[access.operation].append(lanes.ravel())
        self.read, self.stored, self.added = (np.concatenate(touched[x]) for x in Operation)

    def check(self, read, written):
        assert not self.warnings
        assert self.dispatch.origin == "modelled"
        assert np.array_equal(distinct([self.read]), distinct(read))
        assert np.array_equal(distinct([self.stored, self.added]), distinct(written))
        assert len(self.stored) == len(distinct([self.stored]))


WHOLE = {
    "add": (lambda: [empty(5, 1000), empty(5, 1000)], torch.add),
    "broadcast": (lambda: [empty(3, 1, 70), empty(50, 1)], torch.mul),
    "heads": (lambda: [empty(2, 9, 4, 16).transpose(1, 2), empty(1, 1, 9, 16)], torch.mul),
    "slice": (lambda: [empty(7, 300)[1:, 3:200:2]], torch.neg),
    "scalar": (lambda: [empty()], torch.exp),
    "where": (lambda: [empty(33, dtype=torch.bool), empty(4, 33), empty(4, 1)], torch.where),
    "cast": (lambda: [empty(3000)], lambda x: x.float()),
    "transpose": (lambda: [empty(40, 130).T], lambda x: x.contiguous()),
    "in place": (lambda: [empty(9, 64)[2:], empty(64)], lambda x, y: x.add_(y)),
    "aliased": (lambda: empty(6, 128).chunk(2, dim=1), torch.mul),
    "full": (list, lambda: torch.full((5, 77), 2.0, device="cuda")),
    "cat": (lambda: [empty(2, 31, 16), empty(2, 1, 16)], lambda *x: torch.cat(x, 1)),
    "cat of halves": (lambda: empty(5, 3, 32).chunk(2, -1)[::-1], lambda *x: torch.cat(x, -1)),
    "cat of many": (lambda: [empty(n, 8) for n in range(1, 12)], lambda *x: torch.cat(x)),
    "row mean": (lambda: [empty(6, 9000)], lambda x: x.mean(-1)),
    "column sum": (lambda: [empty(300, 260)], lambda x: x.sum(0, keepdim=True)),
    "scattered axes": (lambda: [empty(5, 6, 7, 40)], lambda x: x.sum((0, 2))),
    "whole sum": (lambda: [empty(70_000)], torch.sum),
    "max": (lambda: [empty(9, 100)], lambda x: x.max(1)),
    "softmax": (lambda: [empty(3, 9000)], lambda x: x.softmax(-1)),
    "softmax of columns": (lambda: [empty(2, 50, 30)], lambda x: x.softmax(1)),
    "layer norm": (
        lambda: [empty(12, 96), empty(96), empty(96)],
        lambda x, w, b: torch.native_layer_norm(x, (96,), w, b, 1e-5),
    ),
    "topk": (lambda: [empty(10, 64)], lambda x: x.topk(4)),
    "cumsum": (lambda: [empty(3, 500)], lambda x: x.cumsum(1)),
    "foreach": (lambda: [empty(5000), empty(3)], lambda *x: torch._foreach_neg(x)),
    "linear": (lambda: [empty(70, 200), empty(90, 200), empty(90)], F.linear),
    "one row": (lambda: [empty(1, 2100), empty(40, 2100)], F.linear),
    "few rows": (lambda: [empty(5, 300), empty(300, 130)], torch.mm),
    "few columns": (lambda: [empty(100, 64).T, empty(100, 3)], torch.mm),
    "vector": (lambda: [empty(50, 70), empty(70)], torch.mv),
    "batched": (lambda: [empty(40, 3, 24).transpose(0, 1), empty(3, 50, 24).mT], torch.bmm),
    "attention": (
        lambda: [empty(1, 150, h, 16).transpose(1, 2) for h in (4, 2, 2)],
        lambda *x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*x, is_causal=True),
    ),
    "masked attention": (
        lambda: [empty(2, 2, 9, 16), empty(2, 2, 40, 16), empty(2, 2, 40, 16), empty(9, 40)],
        lambda *x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            *x[:3], attn_mask=x[3]
        ),
    ),
    "decode attention": (
        lambda: [empty(1, 8, 1, 16), *(empty(1, 2, 800, 16)[:, :, :600] for _ in "kv")],
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
    ),
    "attention backward": (
        lambda: [
            *(empty(1, heads, 150, 16) for heads in (4, 4, 2, 2, 4)),
            empty(1, 4, 150, dtype=torch.float32),
        ],
        lambda *x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(*x, 0, True),
    ),
}


@pytest.mark.parametrize("name", WHOLE)
def test_an_operator_reads_its_inputs_and_writes_its_outputs(name):
    run = Run(*WHOLE[name], "h100" if len(name) % 2 else "mi300x")
    run.check(run.inputs, run.outputs)


def test_a_long_tensor_is_shared_out_among_few_workgroups(monkeypatch):
    monkeypatch.setattr(streams, "_MOST_WORKGROUPS", 8)
    run = Run(lambda: [empty(45_001)], torch.neg)
    assert run.dispatch.workgroups == 8
    run.check(run.inputs, run.outputs)


ROWS, COLUMNS = [7, 2, 19, 2, 0], [[3, 1], [0, 5], [4, 4]]
GATHERS = {
    "embedding": ((20, 600), [ROWS], lambda x, i: F.embedding(i[None], x)),
    "index_select": ((3, 20, 8), [ROWS], lambda x, i: x.index_select(1, i)),
    "rows": ((20, 40), [ROWS], lambda x, i: x[i]),
    "pairs": ((20, 4, 20), [ROWS, ROWS[::-1]], lambda x, i, j: x[i, :, j]),
    "gather": ((4, 6), [COLUMNS], lambda x, i: x.gather(1, i)),
    "gather of rows": ((20, 9), [ROWS], lambda x, i: x.gather(0, i[:, None].expand(-1, 9))),
}


@pytest.mark.parametrize("name", GATHERS)
def test_a_gather_reads_what_its_indices_name(name):
    shape, indices, gather = GATHERS[name]
    run = Run(lambda: [empty(*shape), *map(ints, indices)], gather)
    firsts = gather(torch.from_numpy(run.inputs[0][..., 0]), *map(torch.tensor, indices)).numpy()
    run.check([firsts, firsts + 1, *run.inputs[1:]], run.outputs)


SCATTERS = {
    "index_copy": ((2, 20, 8), (2, 3, 8), [4, 0, 17], lambda x, y, i: x.index_copy_(1, i, y)),
    "index_add": ((20, 40), (5, 40), ROWS, lambda x, y, i: x.index_add_(0, i, y)),
    "index_put": ((20, 8), (8,), [4, 0, 17], lambda x, y, i: x.index_put_((i,), y)),
    "scatter_add": ((3, 6), (3, 2), COLUMNS, lambda x, y, i: x.scatter_add_(1, i, y)),
}


@pytest.mark.parametrize("name", SCATTERS)
def test_a_scatter_writes_what_its_indices_name(name):
    shape, source, index, scatter = SCATTERS[name]
    run = Run(lambda: [empty(*shape), empty(*source), ints(index)], scatter)
    changed = scatter(torch.zeros(shape), torch.ones(source), torch.tensor(index)).numpy() != 0
    run.check(run.inputs[1:], [run.inputs[0][changed]])
    assert bool(len(run.added)) == name.endswith("add")


def test_a_grouped_product_reads_only_the_experts_that_have_rows():
    def make():
        return [empty(50, 32), empty(4, 48, 32).mT, ints([3, 3, 50, 50], torch.int32)]

    run = Run(make, torch._grouped_mm)
    rows, weights, _ = run.inputs
    run.check([rows, weights[[0, 2]]], run.outputs)
    assert run.dispatch.flops == 2 * 50 * 32 * 48


def test_the_gradient_of_a_grouped_product_takes_each_row_once():
    def make():
        return [empty(200, 40).T, empty(200, 48), ints([8, 200], torch.int32)]

    run = Run(make, torch._grouped_mm)
    run.check(run.inputs[:2], run.outputs)
    assert set(Counter(run.read.tolist()).values()) == {1}


def test_flops_are_those_of_the_closed_forms():
    assert Run(*WHOLE["batched"]).dispatch.flops == 2 * 3 * 40 * 24 * 50
    assert Run(*WHOLE["attention"]).dispatch.flops == 4 * 4 * 16 * (150 * 151 // 2)
    assert Run(*WHOLE["attention backward"]).dispatch.flops == 10 * 4 * 16 * (150 * 151 // 2)


def test_heads_that_share_keys_read_them_once_in_decode():
    run = Run(*WHOLE["decode attention"])
    assert np.isin(run.read, run.inputs[1]).sum() == run.inputs[1].size


def test_an_operator_with_no_model_is_counted_by_its_bytes_and_named():
    run = Run(lambda: [empty(1, 3, 8, 8), empty(4, 3, 3, 3)], F.conv2d)
    assert "no model of aten::convolution (2 calls" in run.warnings[0]
    assert np.array_equal(np.sort(run.read), distinct(run.inputs))
    assert np.array_equal(np.sort(run.stored), distinct(run.outputs))
