"""Remaps have a kernel's integers. The files in remaps/ were written after public bug reports."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import numaloc
from numaloc.cli import cli
from numaloc.policies.user_function import UserFunction

REMAPS = Path(__file__).parent / "remaps"
HEADS = ["--arg", "blocks=4", "--arg"]
HEADER = "import triton\nimport triton.language as tl\n"


def check(file, *options):
    result = CliRunner().invoke(cli, ["check-remap", f"{file}:remap", *options])
    return result.exit_code, " ".join(result.output.split())


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "options", "exit_code", "message"),
    [
        ("truncating", ["--workgroups", "20"], 1, "id 16 is dropped"),
        ("truncating", ["--workgroups", "20"], 1, "drops 4 tiles"),
        ("overflowing", ["--workgroups", "100000"], 1, "pid 53021 goes to -"),
        ("overflowing", ["--workgroups", "1000"], 0, "is one-to-one"),
        ("casting", ["--workgroups", "1-64"], 0, "every grid from 1 to 64"),
        ("casting", ["--workgroups", "1-64", "--dies", "6"], 0, "on 6 dies"),
        ("two_axes", ["--workgroups", "30"], 0, "covers 6 x 5 once"),
        ("two_axes", ["--extents", "6x5"], 0, "covers 6 x 5 once"),
        ("two_axes", ["--extents", "5x6"], 1, "goes to (5, 0), outside the grid"),
        ("two_axes", ["--extents", "10x3", "--arg", "COLUMNS=3"], 0, "covers 10 x 3 once"),
        ("two_axes", ["--extents", "7x5", "--workgroups", "30"], 1, "tile (6, 0) is dropped"),
        ("two_axes", ["--extents", "6x5x1"], 2, "give 2 extents"),
        ("two_axes", ["--extents", "6by5"], 2, "such as 6x5"),
        ("two_axes", [], 2, "--workgroups"),
        ("two_axes", ["--workgroups", "30", "--arg", "COLUMN=3"], 2, "Did you mean 'COLUMNS'"),
        ("two_axes", ["--workgroups", "30", "--arg", "BAND=2.5"], 2, "must be a 64-bit integer"),
        ("heads_and_blocks", ["--extents", "12x4", *HEADS, "heads=12"], 1, "4 tiles and repeats 4"),
        ("heads_and_blocks", ["--workgroups", "48", *HEADS, "heads=12"], 1, "drops 4 tiles"),
        ("heads_and_blocks", ["--extents", "16x4", *HEADS, "heads=16"], 0, "16 x 4 once"),
        ("heads_and_blocks", ["--extents", "12x4", *HEADS, "heads=12", "--dies", "4"], 0, "once"),
        ("heads_and_blocks", ["--workgroups", "48"], 2, "--arg NAME=VALUE"),
    ],
)
def test_the_reported_remaps(name, options, exit_code, message):
    found = check(REMAPS / f"{name}.py", *options)
    assert found[0] == exit_code
    assert message in found[1]


@pytest.mark.extras
@pytest.mark.parametrize(
    ("parameters", "body", "options", "exit_code", "message"),
    [
        # Constants divide as Python's do, so the idiom of truncating.py holds among them.
        ("pid, n: tl.constexpr", "return pid + -(-n // 8) - (n + 7) // 8", [], 0, "one-to-one"),
        ("pid", "return tl.num_programs(0) - 1 - pid", [], 0, "one-to-one"),
        ("pid, n", "if pid < n // 2:\n  return n // 2 - 1 - pid\n return pid", [], 0, "one-to-one"),
        ("pid, n", "while pid >= n:\n  pid -= n\n return pid", [], 0, "one-to-one"),
        ("pid, n", "for _ in range(n):\n  pid = (pid + 1) % n\n return pid", [], 0, "one-to-one"),
        ("pid, n", "return pid.to(tl.int64) * (n * 2**20 + 1) * 4097 % n", [], 1, "17 workgroups"),
        ("pid, n", "i, j = tl.swizzle2d(pid, 0, n, 1, 4)\n return i + j", [], 0, "one-to-one"),
        ("pid, k, n", "return (pid + k) % n", ["--arg=k=3", "--arg=n=workgroups"], 0, "k=3"),
        ("pid, n", "return pid % (n // 4)", [], 1, "divides by zero for 0"),
        ("pid, n: tl.constexpr", "return pid + 0 // (n // 4)", [], 1, "divides by zero"),
        ("pid, n", "return 0", [], 1, "id 1 is dropped"),
        ("pid, n", "return 1, pid", [], 1, "tile (0, 0) is dropped"),
        ("pid, n", "return pid / 1", [], 2, "// divides integers"),
        ("pid, n", "return pdi", [], 2, "pdi is not defined"),
        ("pid, n", "pid += 1", [], 2, "returns nothing"),
    ],
)
def test_remaps_as_people_write_them(tmp_path, parameters, body, options, exit_code, message):
    (file := tmp_path / "own.py").write_text(
        f"{HEADER}@triton.jit\ndef remap({parameters}):\n {body}"
    )
    found = check(file, "--workgroups", "1-20", *options)
    assert message in found[1]
    assert found[0] == exit_code


@pytest.mark.extras
def test_a_schedule_is_evaluated_in_the_same_way():
    def run(schedule):
        return numaloc.simulate(numaloc.workload("softmax", rows=20, columns=64), schedule=schedule)

    with pytest.raises(numaloc.InputError, match="id 16 is dropped"):
        run(f"{REMAPS}/truncating.py:remap")
    assert run(f"{REMAPS}/casting.py:remap").total == run("contiguous").total
    assert "row-major coordinates" in run(f"{REMAPS}/two_axes.py:remap").warnings[0]


@pytest.mark.extras
def test_it_needs_no_torch():
    code = (
        "import sys, numaloc; sys.modules['torch'] = None; "
        f"assert numaloc.check_remap({str(REMAPS / 'casting.py')!r} + ':remap', 20).one_to_one"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda pid, n: pid % 8 * (-(-n // 8) - 1) + min(pid % 8, n % 8 or 8) + pid // 8, 20),
        (lambda pid, n: pid * 40503 % n, 100_000),
        (lambda pid, n: (pid - 1) % n, 5),
        (lambda pid, n: divmod(pid - 1, n)[1], 5),
    ],
)
def test_plain_python_has_a_kernels_integers(function, size):
    assert sorted(function(pid, size) for pid in range(size)) == list(range(size))
    result = numaloc.check_remap(function, size)
    assert (result.one_to_one, result.needs_python) == (False, True)


def test_plain_python_may_use_all_of_python():
    def shuffled(pid, n):
        return random.Random(n).sample(range(n), n)[pid]

    turns = iter(range(10**6))
    for function in (
        shuffled,
        lambda pid, n: {each: n - 1 - each for each in range(n)}[pid],
        lambda pid, n: int(np.arange(n)[::-1][pid]),
        lambda pid, n: pid * (n * 2**40 + 1) % n,
        lambda pid, n: next(turns) % n,
    ):
        assert numaloc.check_remap(function, range(1, 20)).one_to_one


def test_a_schedule_that_needs_pythons_integers_runs_with_a_warning():
    trace = numaloc.workload("softmax", rows=20, columns=64)
    result = numaloc.simulate(trace, schedule=lambda pid, n: (pid - 1) % n)
    assert "simulated with Python's integers" in result.warnings[0]
    assert result.total == numaloc.simulate(trace, schedule=lambda p, n: (p + n - 1) % n).total


def expression(draw, depth):
    """Of `pid` or `n`, and with no division by zero or shift past the width."""
    if depth == 0:
        return draw.choice(["pid", "pid", "n"])
    a, b = expression(draw, depth - 1), expression(draw, draw.randrange(depth))
    constant = draw.choice([3, -7, 8, 40503, -65537, 2**30 + 1])
    other = draw.choice([b, f"({constant})"])
    forms = [f"({a} {sign} {other})" for sign in "+-**&|^"]
    forms += [
        f"({a} {sign} ({draw.choice([f'{b} & 1022 | 1', constant])}))" for sign in ("//", "%")
    ] * 2
    forms += [f"({a} {sign} {draw.randrange(31)})" for sign in ("<<", ">>")]
    forms += [f"(-{a})", f"tl.minimum({a}, {b})", f"tl.where({a} < {other}, {b}, {a})"]
    return draw.choice(forms)


INTERPRET = """
import json, numaloc, torch, triton, triton.language as tl, drawn

@triton.jit
def kernel(out, n, function: tl.constexpr):
    pid = tl.program_id(0)
    tl.store(out + pid, function(pid, n))

found = []
for index in range(COUNT):
    out, function = torch.zeros(SIZE, dtype=torch.int32), getattr(drawn, f"f{index}")
    kernel[(SIZE,)](out, SIZE, function)
    found.append([out.tolist(), numaloc.check_remap(function, SIZE).one_to_one])
print(json.dumps(found))
"""


@pytest.mark.extras
def test_random_expressions_agree_with_tritons_interpreter(tmp_path):
    draw, count, size = random.Random(1), 60, 11
    bodies = [expression(draw, 4) for _ in range(count // 2)]
    # One-to-one exactly if the drawn factor is positive and no multiple of the size.
    bodies += [f"pid * ({expression(draw, 2).replace('pid', 'n')} % n) % n" for _ in bodies]
    functions = (f"@triton.jit\ndef f{at}(pid, n):\n return {b}\n" for at, b in enumerate(bodies))
    (file := tmp_path / "drawn.py").write_text(HEADER + "".join(functions))
    (tmp_path / "run.py").write_text(f"COUNT, SIZE = {count}, {size}{INTERPRET}")
    interpreted = os.environ | {"TRITON_INTERPRET": "1"}
    printed = subprocess.check_output([sys.executable, "run.py"], cwd=tmp_path, env=interpreted)

    class tl:
        minimum, where = min, lambda condition, a, b: a if condition else b

    verdicts = set()
    for index, (ids, passed_interpreted) in enumerate(json.loads(printed)):
        plain = eval(f"lambda pid, n: {bodies[index]}", {"tl": tl})
        is_one_to_one = sorted(ids) == list(range(size))
        verdicts.add(is_one_to_one)
        assert passed_interpreted == is_one_to_one
        for spec, quickly in ((f"{file}:f{index}", True), (plain, True), (plain, False)):
            found = UserFunction(spec).as_in_a_kernel(size, {}, quickly=quickly)
            assert found[:, 0].tolist() == ids, bodies[index]
            assert numaloc.check_remap(spec, size).one_to_one == is_one_to_one
    assert verdicts == {True, False}


def forgiving_table(pid, n):
    try:
        return [0, 0][pid]
    except Exception:
        return pid


def forgiving_branch(pid, n):
    try:
        return 0 if pid == 1 else pid
    except Exception:
        return pid


@pytest.mark.parametrize(
    "remap",
    [
        lambda pid, n: {1: 0}.get(pid, pid),
        lambda pid, n: 0 if pid in {1, 2} else pid,
        lambda pid, n: pid // 2 if isinstance(pid, int) else pid,
        forgiving_table,
        forgiving_branch,
    ],
)
def test_a_remap_that_needs_a_real_number_is_given_one(remap):
    fault = numaloc.check_remap(remap, 16).counterexample
    assert (fault.pids, fault.repeated) == ((0, 1), 0)
