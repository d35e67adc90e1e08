"""How each format is told from `Source.head`. Apart from the readers, so only one is imported."""

import re

from numaloc.trace.nloc import NLOC_MAGIC

_ACCELSIM_HEADER = re.compile(rb"(?:\A|\n)[ \t]*-kernel name *=")
_KERNELSLIST_LINE = re.compile(
    rb"\s*+(?:#.*+\s*+)*+(?:(?:Memcpy|cudaMalloc)\w*, *0x|(?:\./)?kernel\S*\.trace)"
)
_NVBIT_MARKS = (b"MEMTRACE: CTX ", b"NVBit (NVidia Binary Instrumentation Tool")
_NVBIT_OLD_FORM = re.compile(rb" - (?:warp \d+ - [A-Z]|grid size \d+,\d+,\d+ - block size )")


def is_nloc(head: bytes) -> bool:
    # Only the letters, so that a file whose line ends were converted is reported as damaged.
    return head.startswith(NLOC_MAGIC[:5])


def is_accelsim(head: bytes) -> bool:
    return _ACCELSIM_HEADER.search(head, 0, 4096) is not None


def is_kernelslist(head: bytes) -> bool:
    return _KERNELSLIST_LINE.match(head) is not None


def is_nvbit(head: bytes) -> bool:
    return any(mark in head for mark in _NVBIT_MARKS) or _NVBIT_OLD_FORM.search(head) is not None


def may_be_omniprobe(head: bytes) -> bool:
    """Any text: records can follow any amount of console output."""
    return b"\0" not in head[:1024] or b'"block_idx_x"' in head
