import lzma

import pytest

from numaloc.errors import InputError
from numaloc.sources.logs.load import load
from numaloc.trace.model import Operand
from tests.sources.logs.nvidia_samples import (
    EXIT,
    GLOBAL,
    header,
    memory,
    one_warp,
    tracez,
    with_pcs,
)

TOUCHED = [GLOBAL, GLOBAL + 0x1000, GLOBAL + 0x2000]
LOAD = memory("LDG.E", TOUCHED)


def grouped(launch, name="grouped"):
    return one_warp(LOAD, launch=launch, name=name)


def raw(launch):
    return header(launch, "raw") + "".join(f"0 0 0 0 {line}\n" for line in with_pcs([LOAD, EXIT]))


def fill(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def launches(path, **options):
    return [(each.id, each.kernel) for each in load(path, **options).dispatches]


def test_a_launch_present_in_two_forms_counts_once(tmp_path):
    run = {
        "kernelslist_ctx_0x55": "kernel-1-ctx_0x55.trace.xz\nkernel-2-ctx_0x55.trace.xz\n",
        "kernelslist.g": "kernel-1-ctx_0x55.traceg\n",
        "kernel-1-ctx_0x55.trace.xz": lzma.compress(raw(1).encode()),
        "kernel-2-ctx_0x55.trace.xz": lzma.compress(raw(2).encode()),
        "kernel-1-ctx_0x55.traceg": grouped(1),
        "stats.csv": "kernel id, kernel mangled name\n",
    }
    folder = fill(tmp_path / "traces", run)
    assert launches(folder, strict=True) == launches(tmp_path) == [(1, "grouped"), (2, "raw")]
    assert launches(folder / "kernelslist.g") == [(1, "grouped")]
    assert launches(folder / "kernelslist_ctx_0x55") == [(1, "raw"), (2, "raw")]


def test_a_folder_with_no_list_is_read_in_launch_order(tmp_path):
    packed = tracez(header(9, "packed"), {(0, 0, 0): [with_pcs([LOAD, EXIT])]})
    files = {"kernel-10.trace": raw(10), "kernel-9.tracez": packed, "kernel-2.traceg": grouped(2)}
    assert launches(fill(tmp_path, files)) == [(2, "grouped"), (9, "packed"), (10, "raw")]


def test_a_listed_file_may_have_been_compressed_or_left_empty(tmp_path):
    run = {
        "kernelslist.g": "\ufeffkernel-1.traceg\r\n\r\nkernel-2.traceg",
        "kernel-1.traceg.xz": lzma.compress(grouped(1).encode()),
        "kernel-2.traceg": "",
        "kernel-2.trace": raw(2),
    }
    listed = fill(tmp_path / "mes tracés", run) / "kernelslist.g"
    assert launches(listed, strict=True) == [(1, "grouped"), (2, "raw")]


def test_copies_and_allocations_before_a_launch_bound_its_operands(tmp_path):
    lines = [
        f"cudaMalloc,{GLOBAL:#018x},4096",
        f"MemcpyHtoD,{GLOBAL + 16:#018x},16",  # into part of the allocation
        f"MemcpyHtoD,{GLOBAL + 0x1000:#018x},512",
        f"MemcpyHtoD,{GLOBAL + 0x9000:#018x},512",  # never touched
        f"MemcpyHtoD,{GLOBAL + 0x2000:#018x},0",
        "kernel-1.traceg",
        f"MemcpyDtoH,{GLOBAL:#018x},64",
        f"MemcpyHtoD,{GLOBAL + 0x1000:#018x},8192",  # the memory is reused
        "kernel-2.traceg",
    ]
    run = {"kernel-1.traceg": grouped(1), "kernel-2.traceg": grouped(2)}
    first, second = load(fill(tmp_path, run | {"kernelslist.g": "\n".join(lines)})).dispatches
    whole = Operand("buffer1", GLOBAL, 4096)
    assert first.operands == (whole, Operand("buffer2", GLOBAL + 0x1000, 512))
    assert second.operands == (whole, Operand("buffer4", GLOBAL + 0x1000, 8192))


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("kernel-2.tra", r"line 2 \(kernel-2.tra\): neither a kernel file nor a copy"),
        ("MemcpyHtoD,0xffffffffffffffff,8", "line 2"),
        ("kernel-2.traceg", "the trace of kernel-2 is missing or empty"),
        ("kernel-3.traceg", "kernel-3.traceg has no Accel-Sim header"),
    ],
)
def test_a_damaged_run_warns_and_keeps_the_rest(tmp_path, last_line, message):
    run = {"kernel-1.traceg": grouped(1), "kernel-2.traceg": "", "kernel-3.traceg": b"\1\2\n"}
    listed = fill(tmp_path, run | {"kernelslist.g": f"kernel-1.traceg\n{last_line}"})
    trace = load(listed / "kernelslist.g")
    assert (len(trace.dispatches), len(trace.warnings)) == (1, 1)
    with pytest.raises(InputError, match=message):
        load(listed / "kernelslist.g", strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [(f"MemcpyHtoD,{GLOBAL:#x},4\n", "names no kernel"), ("kernel-1.traceg\n", "missing or empty")],
)
def test_a_list_with_nothing_to_read_is_an_error(tmp_path, text, message):
    for path in (fill(tmp_path, {"kernelslist.g": text}), tmp_path / "kernelslist.g"):
        with pytest.raises(InputError, match=message):
            load(path)


def test_unselected_files_are_read_no_further_than_their_header(tmp_path):
    cut = lzma.compress((grouped(1) + "rubbish\n" * 100_000).encode())[:-20]
    fill(tmp_path, {"kernel-1.traceg.xz": cut, "kernel-2.traceg": grouped(2, "wanted")})
    assert launches(tmp_path, kernel="wanted", strict=True) == [(2, "wanted")]


def test_contexts_that_repeat_ids_are_kept_apart(tmp_path):
    fill(tmp_path, {"kernel-1-ctx_0xa.traceg": grouped(1), "kernel-1-ctx_0xb.trace": raw(1)})
    assert launches(tmp_path) == [(1, "grouped"), (1, "raw")]
    assert "launch ids repeat" in load(tmp_path).warnings[0]


def test_a_list_written_by_hand(tmp_path):
    run = {"mine.txt": "# the slow one\n\n./kernel-1.traceg\n", "kernel-1.traceg": grouped(1)}
    assert launches(fill(tmp_path, run) / "mine.txt", strict=True) == [(1, "grouped")]


def test_a_list_of_files_elsewhere_says_so(tmp_path):
    run = {"kernelslist.g": "MemcpyHtoD,0x1000,64\n/data/kernel-1.traceg\n"}
    with pytest.raises(InputError, match=r"line 2 .* by name alone"):
        load(fill(tmp_path, run) / "kernelslist.g")


def test_a_kernel_that_is_listed_again_runs_again(tmp_path):
    lines = f"kernel-1.traceg\nkernel-2.traceg\nMemcpyHtoD,{GLOBAL:#x},64\nkernel-1.traceg\n"
    run = {"kernelslist.g": lines, "kernelslist": lines.replace("traceg", "trace")}
    fill(tmp_path, run | {"kernel-1.traceg": grouped(1), "kernel-2.traceg": grouped(2)})
    for path in (tmp_path, tmp_path / "kernelslist.g", tmp_path / "kernelslist"):
        trace = load(path)
        found = [(each.id, len(each.operands)) for each in trace.dispatches]
        assert (found, trace.warnings) == ([(1, 0), (2, 0), (1, 1)], ())
    assert launches(tmp_path, dispatch=1) == [(1, "grouped")] * 2


def test_folders_of_runs(tmp_path):
    traces = fill(tmp_path / "traces", {})
    fill(traces / "run10", {"kernel-1.traceg": grouped(1, "later")})
    assert (launches(tmp_path), load(traces).warnings) == ([(1, "later")], ())
    fill(traces / "run2", {"kernelslist": "kernel-1.trace\n", "kernel-1.trace": raw(1)})
    fill(traces / "run3", {"kernelslist": ""})
    (traces / "run4").symlink_to(tmp_path)
    assert launches(tmp_path) == [(1, "raw"), (1, "later")]
    assert "run3 names no kernel" in load(tmp_path).warnings[0]
    assert "holds 3 runs" in load(tmp_path).warnings[1]
