"""Bad input, a full disk and a closed pipe: one clear message, and never half an output file."""

import gzip
import lzma
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.cli.test_commands import LOG, NUMALOC, run
from tests.sources.logs.nvidia_samples import launch_line, memory, one_warp, record_line
from tests.trace.test_nloc import VERSION_1

GROUPED = one_warp(memory("LDG.E")).encode()
NLOC = VERSION_1.read_bytes()
SMALL = "workload:paged-decode", "--set", "batch=1", "--set", "seq_len=64"
EARLIER_OUTPUT = b"an earlier output"

BAD_FILES = {
    "empty": (b"", "is empty"),
    "empty archive": (gzip.compress(b""), "is empty"),
    "blank": (b"\n \r\n\n", "no "),
    "noise": (random.Random(0).randbytes(4096), "binary file"),
    "zeros": (bytes(4096), "binary file"),
    "executable": (b"\x7fELF\2\1\1" + bytes(100), "binary file"),
    "zip": (b"PK\3\4" + bytes(100), "zip archive"),
    "UTF-16": (GROUPED.decode().encode("utf-16"), "UTF-16"),
    "script": (b"import torch\nprint(torch.ones(3))\n", "no "),
    "operands": (b'[{"name": "Q", "base": 0, "size_bytes": 8}]\n', "no "),
    "cut xz": (lzma.compress(GROUPED)[:30], "archive"),
    "cut zstd": (LOG.read_bytes()[:40], "archive"),
    "cut Omniprobe": (b'{"kernel_name": "k","dispatch_id": 3,"exec": 5,"timest', "line 1"),
    "cut in a name": (GROUPED[:16], "cut short"),
    "cut header": (GROUPED[:95], "cut short"),
    "cut warp": (GROUPED[: GROUPED.index(b"LDG")], "cut short"),
    "cut mem_trace": ((launch_line(0) + record_line(0)[:200]).encode(), "cut short"),
    "cut tracez": (GROUPED[: GROUPED.index(b"#BEGIN")] + bytes(5), ".tracez"),
    "cut nloc": (NLOC[:-5], "cut short"),
    "nloc as text": (NLOC.replace(b"\r\n", b"\n"), "damaged"),
    "newer nloc": (NLOC[:8] + b"\7" + NLOC[9:], "upgrade numaloc"),
    "lone list": (b"kernel-1.traceg\n", "missing"),
}


def only_message(stderr):
    (message,) = stderr.splitlines()
    assert message.startswith("error: ")
    return message


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def failure_of(*arguments, **options):
    """The message of a real process, which can be given limits and a real standard output."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
    done = subprocess.run([*NUMALOC, *map(str, arguments)], check=False, timeout=120, **options)
    assert done.returncode == 2, done.stderr
    return only_message(done.stderr)


@pytest.mark.parametrize("command", ["analyze", "convert"])
@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, kind, command):
    content, fault = BAD_FILES[kind]
    source, out = tmp_path / "my trace", tmp_path / "out.nloc"
    source.write_bytes(content)
    out.write_bytes(EARLIER_OUTPUT)
    result = run(command, source, *[out] * (command == "convert"), exit_code=2)
    assert str(source) in only_message(result.stderr)
    assert fault in result.stderr.replace(str(source), "")
    assert result.stdout == ""
    assert files_in(tmp_path) == {source.name: content, out.name: EARLIER_OUTPUT}


# By the name of the output file, which is appended to the last argument.
WRITERS = {
    "out.nloc": ("convert", *SMALL, ""),
    "out.jsonl": ("convert", *SMALL, ""),
    "out.csv": ("analyze", *SMALL, "--no-simulate", "--export", "operands="),
}


def writing(out):
    *arguments, last = WRITERS[out.name]
    return *arguments, f"{last}{out}"


@pytest.mark.parametrize("name", WRITERS)
def test_a_disk_that_fills_leaves_the_earlier_file(tmp_path, name):
    out = tmp_path / name
    out.write_bytes(EARLIER_OUTPUT)
    message = failure_of(
        *writing(out), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert message == f"error: cannot write {out}: File too large"
    assert files_in(tmp_path) == {name: EARLIER_OUTPUT}


needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@needs_full_device
@pytest.mark.parametrize("name", WRITERS)
def test_a_full_device_is_reported(tmp_path, name):
    out = tmp_path / name
    out.symlink_to("/dev/full")
    message = only_message(run(*writing(out), exit_code=2).stderr)
    assert message == f"error: cannot write {out}: No space left on device"
    assert list(tmp_path.iterdir()) == [out]


@needs_full_device
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_full_standard_output_is_reported(flags):
    with Path("/dev/full").open("w") as full:
        message = failure_of("list", *SMALL, *flags, stdout=full)
    assert message == "error: cannot write to standard output: No space left on device"


@needs_full_device
@pytest.mark.parametrize("arguments", [("--help",), ("--version",), ("analyze", "--help")])
def test_help_on_a_full_device_is_reported(arguments):
    with Path("/dev/full").open("w") as full:
        message = failure_of(*arguments, stdout=full)
    assert message == "error: cannot write the output: No space left on device"


@pytest.mark.parametrize("through_a_name", [False, True])
def test_a_closed_pipe_is_reported(tmp_path, through_a_name):
    out = tmp_path / "out.jsonl"
    out.symlink_to("/dev/stdout")
    arguments = writing(out) if through_a_name else ("analyze", *SMALL, "--no-simulate")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        assert failure_of(*arguments, stdout=closed).endswith(": Broken pipe")


def test_an_empty_standard_input_is_reported():
    assert "standard input is empty" in failure_of("list", "-", input="")


def test_ctrl_c_leaves_no_file(tmp_path):
    gigabytes = "convert", "workload:gemm", "--set", "k=16384", tmp_path / "out.jsonl"
    with subprocess.Popen([*NUMALOC, *gigabytes], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert only_message(process.communicate()[1]) == "error: interrupted"
    assert (process.returncode, files_in(tmp_path)) == (130, {})


@pytest.mark.parametrize("option", ["--gap", "--memory-limit", "--page-size"])
def test_a_size_of_400_digits(option):
    command = "advise" if option == "--page-size" else "analyze"
    done = run(command, "workload:elementwise", "--set=n=64", option, "9" * 400, exit_code=2)
    assert "too large for a size" in done.stderr


def test_a_name_that_is_too_long_for_a_file():
    assert "too long" in run("machines", "9" * 400, exit_code=2).stderr
