"""Files, archives, pipes, folders and operands files, as people really have them."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import sys
import tarfile
import threading

import pytest
import zstandard

import numaloc
from numaloc import InputError, Operand
from numaloc.sources.logs import source
from numaloc.sources.logs.load import byte_ranges
from tests.sources.logs.nvidia_samples import (
    cutracer_metadata,
    cutracer_record,
    launch_line,
    memory,
    one_warp,
    record_line,
)
from tests.sources.logs.omniprobe_samples import (
    BASE,
    CSV_HEADER,
    FORMS,
    assert_same_trace,
    csv_row,
    expected_records,
    json_line,
    lanes,
    load_records,
    load_text,
    record,
    records_of,
)

PACKERS = {"gzip": gzip.compress, "xz": lzma.compress, "zstd": zstandard.compress}
STARTS = random.Random(1).sample(range(1 << 20), 500)
WRITTEN = [record(lanes(BASE + 256 * at), n % 7, timestamp=n) for n, at in enumerate(STARTS)]
LOG = "".join(map(json_line, WRITTEN)).encode()


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("form", ["exact", "csv", "pretty", "compact"])
def test_archives_of_several_frames_in_small_chunks(tmp_path, monkeypatch, packer, form):
    monkeypatch.setattr(source, "HEAD_BYTES", 1000)
    monkeypatch.setattr(source, "CHUNK_BYTES", 1000)
    text = "".join(map(FORMS[form], WRITTEN[:150])).encode()
    frames = [PACKERS[packer](text[at : at + 70_001]) for at in range(0, len(text), 70_001)]
    trace = load_text(tmp_path, b"".join(frames), strict=True)
    assert records_of(trace) == expected_records(WRITTEN[:150])
    assert byte_ranges(tmp_path / "run.log", 2) is None


@pytest.mark.parametrize("packer", PACKERS)
def test_a_cut_archive_gives_what_it_still_holds(tmp_path, packer):
    packed = PACKERS[packer](LOG)
    trace = load_text(tmp_path, packed[: len(packed) * 3 // 4])
    kept = trace.dispatches[0].records
    assert kept >= len(WRITTEN) // 2
    assert records_of(trace) == expected_records(WRITTEN[:kept])
    assert "the archive is cut short" in trace.warnings[0]
    with pytest.raises(InputError, match="cut short"):
        load_text(tmp_path, packed[:-1], strict=True)
    with pytest.raises(InputError, match="the archive is"):
        load_text(tmp_path, packed[:6] + b"\xff" * 99)


def test_an_archive_cut_in_its_first_record_is_blamed_and_not_the_tracer(tmp_path):
    stored = gzip.compress(LOG, compresslevel=0)
    with pytest.raises(InputError, match="the archive is cut short; copy"):
        load_text(tmp_path, stored[:100])


def test_a_small_archive_of_one_endless_line_is_refused(tmp_path):
    with pytest.raises(numaloc.LimitError, match="a line of over 16 MB"):
        load_text(tmp_path, zstandard.compress(b"x" * (8 << 20)) * 1000)


@pytest.mark.parametrize("data", [LOG, zstandard.compress(LOG)], ids=["plain", "zstd"])
def test_pipes(tmp_path, monkeypatch, data):
    def trickle():
        with (tmp_path / "fifo").open("wb", buffering=0) as pipe:
            for piece in (data[:1], data[1:3], data[3:]):
                pipe.write(piece)

    whole = load_text(tmp_path, LOG)
    os.mkfifo(tmp_path / "fifo")
    threading.Thread(target=trickle, daemon=True).start()
    assert_same_trace(numaloc.load(tmp_path / "fifo"), whole)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert_same_trace(numaloc.load("-"), whole)


def test_records_after_megabytes_of_console_output(tmp_path):
    text = b"INFO loading weights {shard 1}\n" * 300_000 + LOG[:-99]
    for data in (text, zstandard.compress(text)):
        trace = load_text(tmp_path, data)
        assert trace.dispatches[0].records == len(WRITTEN) - 1
        assert f"line {300_000 + len(WRITTEN)}:" in trace.warnings[0]


def tar_of_a_log():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("run.log")
        member.size = len(LOG)
        archive.addfile(member, io.BytesIO(LOG))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"\x7fELF\0\0\1" * 99, "binary file"),
        (LOG[:5000].decode().encode("utf-16"), "UTF-16"),
        (bz2.compress(LOG[:5000]), "bzip2 archive; unpack it"),
        (tar_of_a_log(), "tar archive; unpack it"),
        (b'{"traceEvents": [{"name": "k", "ts": 1}]}', "holds no memory accesses"),
        (b'kernel,dispatch,startNs,endNs\n"k",1,2,3\n', "only kernel durations"),
        (CSV_HEADER, "header but no records"),
        (CSV_HEADER + csv_row(WRITTEN[0]), "which workgroup"),
        (LOG[:900], "1 damaged record and no whole one; line 1"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_a_file_that_is_no_trace_gets_one_message(tmp_path, data, message):
    with pytest.raises(InputError, match=f"run.log.*{message}"):
        load_text(tmp_path, data)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*gone: No such file"):
        numaloc.load(tmp_path / "gone")


def test_a_folder_of_logs(tmp_path):
    folder = tmp_path / "résultats 1"
    folder.mkdir()
    with pytest.raises(InputError, match="holds no trace"):
        numaloc.load(folder)
    for name, id in [("run-10.log", 1), ("run-2.gz", 7)]:
        text = json_line(record([BASE], dispatch_id=id)).encode()
        (folder / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    (folder / "notes.txt").write_text("two runs")
    trace = numaloc.load(folder)
    assert [dispatch.id for dispatch in trace.dispatches] == [7, 1]
    assert trace.warnings == (f"{folder}: passed over 1 file with no trace: notes.txt",)
    assert [dispatch.id for dispatch in numaloc.load(folder, dispatch=1).dispatches] == [1]
    (folder / "run-11.log").write_text(json_line(record([BASE], dispatch_id=7)))
    assert "repeat dispatch ids" in numaloc.load(folder).warnings[-1]


@pytest.mark.parametrize("form", ["exact", "csv", "pretty", "earliest json", "earliest csv"])
def test_selection(tmp_path, form):
    written = [
        record(lanes(BASE), dispatch_id=id, kernel_name=name, timestamp=id)
        for id, name in [(1, "gemm"), (2, "attn_fwd"), (5, "attn_bwd")]
    ]

    def ids(**options):
        trace = load_text(tmp_path, "".join(map(FORMS[form], written)), strict=True, **options)
        return [dispatch.id for dispatch in trace.dispatches]

    assert ids(dispatch=2) == [2]
    assert ids(dispatch=[5, 1]) == [1, 5]
    assert ids(kernel="^attn") == [2, 5]
    assert ids(kernel="attn", dispatch=[1, 5]) == [5]
    with pytest.raises(InputError, match="no dispatch with id 4"):
        ids(dispatch=4)


def with_operands(tmp_path, text):
    (tmp_path / "operands.json").write_text(text, newline="")
    return load_records(tmp_path, WRITTEN[:1], operands=tmp_path / "operands.json")


def test_an_operands_file_as_people_save_it(tmp_path):
    entries = [
        {"name": "é", "base": "0X7F3A00001000", "size_bytes": "4096", "dtype": "fp16"},
        {"name": "in", "base": BASE, "size_bytes": 4096.0},
        {"name": "out", "base": str(BASE), "size_bytes": 4096},
        {"name": "unused", "base": 0, "size_bytes": 0},
    ]
    text = "\ufeff\r\n" + json.dumps(entries, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "operands.json").write_bytes(text.encode())
    touching = [record([BASE, BASE + 4096])]
    trace = load_records(tmp_path, touching, operands=tmp_path / "operands.json")
    assert trace.dispatches[0].operands == (
        Operand("é", BASE + 4096, 4096),
        Operand("in", BASE, 4096, aliases=("out",)),
    )


def entries(*rows):
    return json.dumps(
        [dict(zip(("name", "base", "size_bytes"), row, strict=False)) for row in rows]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"name": "a", "base": 0x10}]', "line 2: not JSON"),
        ('{"a": 1}', "not a list"),
        ("[" * 5000, "not a list"),
        (entries(("a", 1)), "operand 1 has no 'size_bytes'"),
        (entries(("a", "7f3a", 1)), "'base' must be a whole number"),
        (entries(("a", True, 1)), "'base' must be a whole number"),
        (entries((7, 1, 1)), "'name' must be text"),
        (entries(("a", 8, -1)), "negative size"),
        (entries(("a", 2**60, 1)), "outside the 57-bit"),
        (entries(("a", 0, 9), ("b", 8, 9)), "'a' and 'b' overlap"),
        (entries(("a", 0, 8), ("a", 8, 8)), "2 operands are named 'a'"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_operands_file(tmp_path, text, message):
    with pytest.raises(InputError, match=f"operands.json.*{message}"):
        with_operands(tmp_path, text)


LATE = {
    "omniprobe": json_line(record([BASE])),
    "accelsim": one_warp(memory("LDG.E")),
    "nvbit": launch_line(0) + record_line(0),
    "cutracer": cutracer_metadata("LDG.E R2, [R2] ;") + cutracer_record(0),
}


@pytest.mark.parametrize("tracer", LATE)
def test_a_log_is_recognised_after_much_other_output(tmp_path, tracer):
    text = "step 12 of 9000: loss 0.25\n" * 100_000 + LATE[tracer]
    for data in (text, gzip.compress(text.encode(), 1)):
        assert load_text(tmp_path, data, strict=True).dispatches[0].records == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one_warp(memory("LDG.E")).partition("#traces")[2], "Accel-Sim trace that lacks"),
        ("0 0 0 0 0010 ffffffff 0 EXIT 0 0\n", "Accel-Sim trace that lacks"),
        (record_line(None).replace("CTA 0,0,0", "tb"), "line 1: .*thread block.*NVBit"),
        (record_line(0).replace("\n", "\r") * 2, "carriage returns alone"),
        (record_line(0).rpartition(" - ")[2], "NVBit output has no mem_trace record"),
    ],
)
def test_a_log_that_cannot_be_read_is_told_about_its_own_format(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)
