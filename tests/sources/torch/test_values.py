"""The stand-in GPU computes a value only when it is read, and then as the host would have."""

import copy
import io
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")

import psutil

from numaloc.sources.targets import TARGETS
from numaloc.sources.torch import contents, operators
from numaloc.sources.torch.gpu import StandInGpu
from numaloc.sources.torch.leftovers import leave_behind
from numaloc.sources.torch.tensors import operand_of

F = torch.nn.functional


@contextmanager
def stand_in(observe=lambda call: None):
    gpu = StandInGpu(TARGETS["gfx942"], pytest.fail, observe)
    with gpu.running():
        yield gpu
    leave_behind(gpu.device)


@pytest.fixture(params=["at once", "deferred"])
def either_way(request, monkeypatch):
    if request.param == "deferred":
        monkeypatch.setattr(operators, "_AT_ONCE_BYTES", -1)


def assign(tensor, index, value):
    tensor[index] = value
    return tensor


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a.t(),
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a.copy_(b.clone()),
    lambda a, b: a.zero_(),
    lambda a, b: a[1:3].fill_(2) is None or a,
    lambda a, b: a[::2].mul_(-1) is None or a,
    lambda a, b: torch.add(a.clone(), 1, out=b),
    lambda a, b: (a @ b).remainder(7),
    lambda a, b: a.flip(0).cumsum(1),
    lambda a, b: assign(a, a > 3, 1.0),
    lambda a, b: assign(a, ([0, 2], [1, 3]), b[0, :2].clone()),
    lambda a, b: a[[3, 1, 0, 0]],
    lambda a, b: a + a[b > 2].sum(),
    lambda a, b: torch.full_like(a, b[1, 1].item()),
    lambda a, b: torch.cat([a, b]).sort(0).values[2:6],
    lambda a, b: a.cpu().to(b.device, copy=True),
    lambda a, b: a.new_tensor(b.tolist()),
    lambda a, b: a.clone().resize_(20)[:16].view(4, 4),
]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("seed", range(8))
def test_random_programs_with_views_and_updates_agree_with_the_host(seed):
    def run(device):
        generator = random.Random(seed)
        tensors = [torch.arange(16.0, device=device).view(4, 4) - at for at in range(5)]
        for _ in range(60):
            a, b = generator.sample(tensors, 2)
            result = generator.choice(STEPS)(a, b)
            tensors[generator.randrange(5)] = result
        return [each.tolist() for each in generator.sample(tensors, 5)]

    with stand_in():
        found = run("cuda")
    assert found == run("cpu")


@pytest.mark.usefixtures("either_way")
def test_training_agrees_with_the_host():
    def train(model, device):
        model = copy.deepcopy(model)
        optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)  # before the weights move
        model.to(device)
        tokens = torch.tensor([[1, 5, 2, 7], [3, 3, 0, 6]], device=device)
        for _ in range(2):
            optimiser.zero_grad()
            loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.roll(1).flatten())
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        assert model[0].weight is model[-1].weight
        return loss.item(), model[2].running_mean.cpu(), model[0].weight.detach().cpu()

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(8, 16), layer, torch.nn.BatchNorm1d(4), torch.nn.Linear(16, 8)
    )
    model[-1].weight = model[0].weight
    with stand_in():
        found = train(model, "cuda")
    torch.testing.assert_close(found, train(model, "cpu"), atol=1e-3, rtol=1e-3)


def test_unread_values_take_no_memory_and_no_work(monkeypatch):
    ran = []
    run = contents.Deferred.run
    monkeypatch.setattr(contents.Deferred, "run", lambda self: (ran.append(1), run(self)))
    with stand_in():
        (torch.ones(1 << 20, device="cuda") + 1).relu()  # torch imports what it needs for these
        before = psutil.Process().memory_info().rss
        weights = torch.randn(1 << 16, 1 << 17, device="cuda", dtype=torch.bfloat16)
        product = (weights @ weights.T).softmax(1)
        assert torch.cuda.memory_allocated() == (16 + 8) << 30
        assert (product.shape, ran) == ((1 << 16, 1 << 16), [])
        assert torch.arange(1 << 20, device="cuda").flip(0)[5].item() == (1 << 20) - 6
        assert len(ran) == 2
    assert weights.stride() == (1 << 17, 1)
    assert psutil.Process().memory_info().rss - before < 1 << 28


def test_a_long_chain_of_updates(monkeypatch):
    monkeypatch.setattr(operators, "_AT_ONCE_BYTES", -1)
    with stand_in():
        total, step = torch.zeros(2, device="cuda"), torch.ones(2, device="cuda")
        for _ in range(2000):
            total += step
        assert total.tolist() == [2000, 2000]


def test_random_values_do_not_depend_on_when_they_are_read():
    def draw(order):
        with stand_in():
            torch.manual_seed(1)
            drawn = [torch.rand(1 << 19, device="cuda") for _ in range(2)]
            early = {at: drawn[at][:4].tolist() for at in order}
            return torch.rand(2).tolist(), early, [each[:4].tolist() for each in drawn]

    after, _, values = draw([])
    assert draw([1, 0]) == (after, dict(enumerate(values)), values)
    assert values[0] != values[1]


@pytest.mark.usefixtures("either_way")
def test_saving_printing_and_outliving_the_gpu():
    file = io.BytesIO()
    with stand_in():
        x = torch.arange(6, device="cuda") * 2
        tail = x[4:]
        layer = torch.nn.Linear(2, 1, bias=False).cuda()
        layer(torch.ones(2, device="cuda")).backward()
        torch.save({"x": x}, file)
        assert (repr(tail), f"{x[1]:.1f}") == ("tensor([ 8, 10], device='cuda:0')", "2.0")
        assert torch.tensor([x[1], x[2]]).tolist() == [2, 4]
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cuda")["x"]
        assert (loaded.is_cuda, loaded.tolist()) == (True, [0, 2, 4, 6, 8, 10])
        later = x + 1
    with stand_in():
        assert later.cuda()[:2].tolist() == [1, 3]
    x[5] = 1
    assert (tail.numpy().tolist(), tail.device.type, type(tail)) == ([8, 1], "cpu", torch.Tensor)
    assert layer.weight.grad.tolist() == [[1, 1]]
    assert type(layer.weight) is torch.nn.Parameter


def test_real_meta_tensors_stay_meta():
    with stand_in():
        with torch.device("meta"):
            layer = torch.nn.Linear(4, 4)
        moved = torch.ones(4, device="cuda").to("meta")
        assert (layer(moved).device.type, torch.cuda.memory_allocated()) == ("meta", 0)
        assert layer.to_empty(device="cuda").weight.is_cuda


def test_memory_queries_follow_the_live_tensors():
    with stand_in():
        kept = torch.empty(1000, device="cuda")
        address = (kept + 1).data_ptr()
        assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (4096, 8192)
        assert kept.sin().data_ptr() == address == kept.untyped_storage().data_ptr() + 4096
        free, total = torch.cuda.mem_get_info()
        assert total - free == torch.cuda.memory_reserved() == 2 << 20
        del kept
        torch.accelerator.empty_cache()
        assert torch.cuda.memory_stats()["reserved_bytes.all.current"] == 0


def test_each_operator_is_observed_with_its_tensors():
    seen = []

    def observe(call):
        tensors = [*call.inputs, *call.outputs]
        operands = [operand_of(each, "", gpu.device.own(each).address) for each in tensors]
        seen.append(
            (call.caller, call.name, call.moved_bytes, [(o.base, o.strides) for o in operands])
        )

    with stand_in(observe) as gpu:
        table, q = torch.empty(1000, 8, device="cuda"), torch.empty(1, 2, 64, 8, device="cuda")
        rows = F.embedding(tokens := torch.tensor([3, 4], device="cuda"), table)
        out = F.linear(rows, table)
        F.scaled_dot_product_attention(q, q, q, is_causal=True)
        at = [each.data_ptr() for each in (table, tokens, rows, out)]
    assert seen[:2] == [
        ("embedding", "embedding", 64 + 16 + 64, [(at[0], (8, 1)), (at[1], (1,)), (at[2], (8, 1))]),
        ("linear", "mm", 64 + 32000 + 8000, [(at[2], (8, 1)), (at[0], (1, 8)), (at[3], (1000, 1))]),
    ]
    assert len(seen) == 3  # attention is one operator, as on a GPU


def test_a_thread_sees_the_same_gpu():
    with stand_in(), ThreadPoolExecutor(1) as pool:
        x = torch.zeros(2, device="cuda")
        made = pool.submit(lambda: x.add_(1) + torch.ones(2, device=x.device)).result()
        assert (x.tolist(), made.tolist(), made.is_cuda) == ([1, 1], [2, 2], True)


def test_autocast_follows_the_gpus_rules():
    with stand_in(), torch.autocast("cuda", torch.bfloat16):
        product = torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")
        assert (product.dtype, product.softmax(0).dtype) == (torch.bfloat16, torch.float32)
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
