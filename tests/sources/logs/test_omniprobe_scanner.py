"""Every form of a log gives the same records, on every path and wherever the log is cut."""

import json
import pickle
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import numaloc
from numaloc._core.omniprobe import ScanPath, scan, scan_window
from numaloc.sources.logs import omniprobe, source
from numaloc.sources.logs.load import byte_ranges
from numaloc.sources.logs.reading import ReadOptions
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
    records,
    records_of,
    without,
)

PATHS = [ScanPath.FASTEST, ScanPath.AVX2, ScanPath.PORTABLE, ScanPath.GENERAL]
GOOD = [record(lanes(BASE + 256 * x), x, timestamp=9000 + x) for x in range(3)]
# The fast paths leave the last few hundred bytes to the general one.
TAIL = "\n" + "." * 400


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@st.composite
def mixed_logs(draw):
    written = draw(records())
    forms = st.sampled_from(sorted(FORMS)) | st.just("exact")
    return written, "".join(FORMS[draw(forms)](fields) for fields in written)


def scanned(data, path):
    part = omniprobe.LogPart(scan(data, path=path), len(data))
    return omniprobe.merge_parts([part], "log", ReadOptions(threads=1))


@given(mixed_logs())
def test_any_mixture_of_forms_gives_its_records_on_every_path(log):
    written, text = log
    for path in PATHS:
        trace = scanned((text + TAIL).encode(), path)
        assert records_of(trace) == expected_records(written)
        assert trace.warnings == ()


@pytest.mark.parametrize("form", ["exact", "csv"])
def test_every_lane_count(form):
    written = [record(lanes(BASE + n, n, 987_653), timestamp=n) for n in range(1, 65)]
    data = ("".join(map(FORMS[form], written)) + TAIL).encode()
    for path in PATHS:
        assert records_of(scanned(data, path)) == expected_records(written)


@pytest.mark.parametrize("form", ["exact", "csv"])
def test_the_paths_agree_whichever_byte_is_garbled(form):
    data = (FORMS[form](record(lanes(BASE, 9, 11))) + json_line(GOOD[1]) + TAIL).encode()
    for at in range(data.index(json_line(GOOD[1]).encode())):
        for byte in b"/:7,]g`\xb5":
            garbled = data[:at] + bytes([byte]) + data[at + 1 :]
            *fast, general = (scan(garbled, path=path).damage.earliest for path in PATHS)
            assert fast == [general] * len(fast)
        if at % 3 == 0 and chr(data[at]).isdigit():
            digit_changed = data[:at] + b"7" + data[at + 1 :]
            assert_same_trace(*(scanned(digit_changed, path) for path in (PATHS[0], PATHS[-1])))


def test_the_scanner_agrees_with_json_on_a_real_kernel(corpus):
    path = corpus / "kernels" / "rmsnorm.jsonl.zst"
    with source.open_source(path) as opened:
        parsed = [json.loads(line) for line in opened.read_all().splitlines()]
    assert records_of(numaloc.load(path)) == expected_records(parsed)


@given(mixed_logs(), st.integers(2, 40), st.booleans())
def test_pickled_byte_ranges_merge_to_the_whole(folder, log, count, damaged):
    text = log[1] + (json_line(GOOD[0])[:500] + "\n" + json_line(GOOD[1])) * damaged
    whole = load_text(folder, text)
    path = folder / "run.log"
    parts = [pickle.dumps(omniprobe.read_range(path, *span)) for span in byte_ranges(path, count)]
    merged = omniprobe.merge_parts(map(pickle.loads, parts), str(path), ReadOptions())
    assert_same_trace(merged, whole)
    assert merged.warnings == whole.warnings


@pytest.mark.parametrize("threads", [1, 3])
def test_windows_and_threads_do_not_change_the_trace(folder, monkeypatch, threads):
    written = [record(lanes(BASE + 256 * n), n % 5, n % 3, timestamp=n) for n in range(200)]
    whole = load_records(folder, written)
    monkeypatch.setattr(omniprobe, "WINDOW_BYTES", 3000)
    assert_same_trace(load_records(folder, written, threads=threads), whole)
    assert records_of(whole) == expected_records(written)


def test_a_log_that_shrinks_while_it_is_read_is_refused(folder):
    path = folder / "shrunk.log"
    size_bytes = path.write_text(json_line(GOOD[0]) * 40)
    with path.open("r+b") as file:
        file.truncate(size_bytes // 2)
        with pytest.raises(numaloc.InputError, match="the log shrank"):
            scan_window(file.fileno(), size_bytes, 0, size_bytes, None)


def test_a_log_that_cannot_be_mapped_gives_the_cause(folder):
    with (folder / "write-only.log").open("w") as file:
        size_bytes = file.write(json_line(GOOD[0]))
        file.flush()
        with pytest.raises(PermissionError):
            scan_window(file.fileno(), size_bytes, 0, size_bytes, None)


def test_a_scan_that_is_given_up_stops_though_its_threads_call_python(folder, monkeypatch):
    path, asked = folder / "long.log", []
    lines = (json_line(GOOD[0] | {"dispatch_id": id}) for id in range(1000))
    size_bytes = path.write_text("".join(lines))

    def wants(id, kernel):
        asked.append(id)
        return True

    monkeypatch.setattr(omniprobe, "WINDOW_BYTES", 2000)
    monkeypatch.setattr(omniprobe, "_wanted", lambda options: wants)
    with closing(omniprobe._scan_file(path, 0, size_bytes, ReadOptions(), 3)) as parts:
        next(parts)
    assert 0 < len(asked) < 500


def test_csv_pairs_of_interleaved_dispatches_are_joined_across_any_cut(folder, monkeypatch):
    first = [record(lanes(BASE + 64 * n, 4), dispatch_id=1, timestamp=n) for n in range(6)]
    second = [fields | {"dispatch_id": 2, "block_idx_x": 5} for fields in first]
    text = CSV_HEADER + "".join(
        csv_row(a) + FORMS["csv"](b) + json_line(without(a, "addresses"))
        for a, b in zip(first, second, strict=True)
    )
    for window_bytes in (1 << 20, 100, 777):
        monkeypatch.setattr(omniprobe, "WINDOW_BYTES", window_bytes)
        assert records_of(load_text(folder, text, strict=True)) == expected_records(first + second)
        assert records_of(load_text(folder, text, dispatch=1)) == expected_records(first)


@pytest.mark.parametrize("form", ["exact", "csv", "pretty"])
def test_a_record_cut_anywhere_is_reported_once_and_costs_no_other(form):
    before, cut, after = map(FORMS[form], [GOOD[0], record(lanes(BASE, 5)), GOOD[2]])
    first_line = before.count("\n") + 1
    for length in range({"exact": 2, "csv": 16, "pretty": 130}[form], cut.rindex("}")):
        for rest in ("", after, "\n" + after):
            log = scan((before + cut[:length] + rest).encode())
            log.close()
            assert (log.damage.count, log.json_records) == (1, 1 + bool(rest)), cut[:length]
            assert first_line <= log.damage.earliest[0][0] <= first_line + (form == "csv")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (json_line(GOOD[1])[1:], "start is missing"),
        (json_line(GOOD[1])[700:], "start is missing"),
        (FORMS["csv"](GOOD[1])[300:], "start is missing"),
        (json_line(GOOD[1] | {"active_lane_count": 63}), "do not match"),
        (json_line(GOOD[1] | {"addresses": [2**64] * 64}), "garbled"),
        (json_line(GOOD[1] | {"block_idx_x": -1}), "garbled"),
        (json_line(GOOD[1] | {"block_idx_x": 2**32}), "out of range"),
        (json_line(GOOD[1] | {"wave_num": 128}), "wave_num"),
        (json_line(GOOD[1] | {"op_type": "undefined"}), "op_type"),
        (json_line(without(GOOD[1], "block_idx_y")), "lacks block_idx"),
        (json_line(without(GOOD[1], "addresses")), "no CSV row"),
        (csv_row(GOOD[1]), "no JSON line"),
    ],
    ids=lambda value: value[:20],
)
def test_damage_is_a_warning_with_its_line_or_under_strict_an_error(folder, text, reason):
    text = json_line(GOOD[0]) + text + json_line(GOOD[2])
    trace = load_text(folder, text)
    assert records_of(trace) == expected_records(GOOD[::2])
    [warning] = trace.warnings
    assert "1 damaged record; line 2" in warning
    assert reason in warning
    with pytest.raises(numaloc.InputError, match=f"run.log, line 2: .*{reason}"):
        load_text(folder, text, strict=True)


@pytest.mark.parametrize(
    "rewrite",
    [
        json.dumps,
        lambda fields: json.dumps({"records": fields}, indent=1),
        lambda fields: json.dumps([f | {"exec": 1.8446744073709552e19} for f in fields]),
        lambda fields: json.dumps([f | {"exec": -1, "user_data": None} for f in fields]),
        lambda all: json.dumps([f | {"addresses": [*map(hex, f["addresses"])]} for f in all]),
        lambda all: json.dumps([f | {"addresses": [*map(float, f["addresses"])]} for f in all]),
        lambda all: "\ufeff" + "".join(map(json_line, all)).replace("\n", "\r\n\r\n"),
    ],
)
def test_logs_that_other_tools_rewrote(folder, rewrite):
    assert records_of(load_text(folder, rewrite(GOOD), strict=True)) == expected_records(GOOD)


@pytest.mark.parametrize("name", ['operator""_x(a, "b")', "a\\d", "名前 \U0001f600", "f{g}"])
@pytest.mark.parametrize("form", ["exact", "csv", "pretty"])
def test_kernel_names_escaped_or_not(folder, name, form):
    text = FORMS[form](GOOD[0] | {"kernel_name": name}) + TAIL
    assert load_text(folder, text, strict=True).dispatches[0].kernel == name


def test_messages_of_other_types_are_not_damage(folder):
    other = without(GOOD[1], "op_type", "addresses") | {"user_type": 2, "user_data": 7}
    trace = load_records(folder, [GOOD[0], other], strict=True)
    assert records_of(trace) == expected_records(GOOD[:1])


def test_the_addresses_of_unselected_dispatches_are_not_read(folder):
    garbled = json_line(GOOD[1] | {"dispatch_id": 4}).replace("[1", "[?")
    text = garbled + garbled[:600] + json_line(GOOD[0])
    assert records_of(load_text(folder, text, dispatch=3, strict=True)) == expected_records(
        GOOD[:1]
    )
    assert "2 damaged records" in load_text(folder, text).warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: json_line(record(lanes(BASE, 65))), "line 2: a record has over 64 lanes"),
        (lambda: json_line(GOOD[0] | {"addresses": [BASE] * 10**5}), "over 64 lanes"),
        (lambda: json_line(GOOD[0] | {"kernel_name": "k" * 2**21}), "line 2: .* over 1 MB"),
        (lambda: json_line(GOOD[0])[:-2] + ',"x": ' + "[" * 10**5, "line 2: .* over 16 deep"),
        (lambda: "x" * (50 << 20), "a line of over 16 MB"),
    ],
)
def test_limits(folder, text, message):
    with pytest.raises(numaloc.LimitError, match=message):
        load_text(folder, json_line(GOOD[0]) + text())
