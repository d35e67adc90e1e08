"""The emitted text is run as each language runs it."""

import ctypes
import os
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numaloc
from numaloc.advice.emit import hip_source, python_source, triton_source
from numaloc.trace.remaps import Bands, DieChunks, Remap
from tests.policies.samples import remaps

FLAT, CUBE = (100, 1, 1), (5, 4, 3)
STEPS = [
    DieChunks(),
    DieChunks(64),
    DieChunks(5, keep_tail=True),
    DieChunks(dealt=2),
    DieChunks(12, dealt=4),
    Bands(32),
    Bands(57, 8),
    Bands(7, 3, 4),
    Bands(3, None, 8),
]
REMAPS = [Remap(), *(Remap((step,)) for step in STEPS), Remap((STEPS[1], STEPS[6], STEPS[7]))]


def python_function(remap, dies=8, grid=FLAT):
    names = {}
    exec(python_source(remap, dies, grid), names)
    return names["remap"]


def usage(source, mark):
    return [
        line.removeprefix(mark).strip() for line in source.splitlines() if f"{mark}     " in line
    ]


@settings(max_examples=150)
@given(remaps, st.integers(1, 1500), st.integers(1, 16))
def test_the_python_is_one_to_one_and_is_what_was_simulated(remap, size, dies):
    function = python_function(remap)
    ids = [function(pid, size, dies) for pid in range(size)]
    assert sorted(ids) == list(range(size))
    assert ids == remap.apply(np.arange(size), size, dies).tolist()


def test_the_die_count_defaults_to_the_machines():
    function = python_function(Remap((DieChunks(),)), dies=3)
    assert [function(pid, 7) for pid in range(7)] == [0, 3, 5, 1, 4, 6, 2]


def test_the_comment_shows_how_to_split_the_id_of_a_3d_grid():
    source = python_source(REMAPS[1], 8, CUBE)
    names = {"remap": python_function(REMAPS[1]), "gx": 5, "gy": 4, "gz": 3}
    found = []
    for x, y, z in np.ndindex(CUBE):
        exec("\n".join(usage(source, "#")), names, values := {"x": x, "y": y, "z": z})
        found.append((values["pid_x"], values["pid_y"], values["pid_z"]))
        assert np.ravel_multi_index(found[-1], CUBE, order="F") == values["pid"]
    assert sorted(found) == list(np.ndindex(CUBE))


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Each remap with its usage comment, compiled so that any overflow would trap."""
    folder = tmp_path_factory.mktemp("hip")
    parts = ["struct Dim { unsigned x, y, z; };"]
    for index, remap in enumerate(REMAPS):
        source = hip_source(remap, 8, CUBE)
        signed = source.replace("unsigned", "int")
        parts += [
            f"namespace as_emitted_{index} {{\n{source}",
            "unsigned use(Dim blockIdx, Dim gridDim) {",
            *usage(source, "//"),
            "return pid_x + pid_y + pid_z; } }",
            f"namespace as_triton_{index} {{\n{signed}}}",
            f'extern "C" unsigned remap_{index}(unsigned pid, unsigned size, unsigned dies) {{',
            f"  unsigned id = as_emitted_{index}::remap(pid, size, dies);",
            f"  return int(id) == as_triton_{index}::remap(pid, size, dies) ? id : ~0u; }}",
        ]
    (folder / "remaps.cpp").write_text("\n".join(parts))
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-ftrapv", "-shared", "-fPIC"]
    command = [os.environ.get("CXX", "c++"), *flags, "remaps.cpp", "-o", "remaps.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "remaps.so"))


@settings(max_examples=300)
@given(
    index=st.integers(0, len(REMAPS) - 1),
    size=st.integers(1, 3000) | st.integers(2**30, 2**31 - 1),
    dies=st.integers(1, 16),
)
def test_the_hip_agrees_with_the_python_up_to_the_largest_grid(compiled, index, size, dies):
    pids = [*range(0, size, size // 50 + 1), *range(max(size - 20, 0), size)]
    native, function = getattr(compiled, f"remap_{index}"), python_function(REMAPS[index])
    assert [native(pid, size, dies) for pid in pids] == [function(pid, size, dies) for pid in pids]


@pytest.mark.extras
@pytest.mark.parametrize("remap", REMAPS, ids=str)
def test_the_triton_text_checks_and_schedules_as_the_python_does(remap, tmp_path):
    from numaloc.policies.user_function import UserFunction

    path = tmp_path / "pasted.py"
    path.write_text(triton_source(remap, 8, FLAT))
    assert numaloc.check_remap(f"{path}:remap", range(1, 80)).one_to_one
    pasted, function = UserFunction(f"{path}:remap"), python_function(remap)
    for size in (1000, 2**24 + 1, 2**31 - 57, 2**31 - 1):
        pids = [*range(0, size, size // 500), *range(size - 500, size)]
        ids = pasted.over(np.array(pids), size, {})[:, 0]
        assert ids.tolist() == [function(pid, size) for pid in pids]
