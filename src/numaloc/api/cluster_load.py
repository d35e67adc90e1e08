"""Reading a large trace on a Dask cluster."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numaloc.api.cluster import as_completed, connect
from numaloc.errors import InputError, NumalocError
from numaloc.sources.logs import omniprobe
from numaloc.sources.logs.load import byte_ranges, read_file, read_folder, read_if_trace
from numaloc.sources.logs.reading import ReadOptions
from numaloc.support.files import StrPath
from numaloc.trace.model import Trace
from numaloc.trace.refinement import Refinement

# Several ranges for each thread even out the load, and make a lost worker cheap.
_RANGES_PER_THREAD = 4


def load_on_cluster(
    source: StrPath, scheduler: str, refine: Refinement, strict: bool, threads: int | None
) -> Trace:
    """What `load` gives, read by the workers: a folder by file, and a plain log by byte range."""
    options = ReadOptions(refine.selection, strict, threads, refine.operands)
    path = Path(source).absolute()
    if os.fspath(source) == "-" or path.is_fifo():
        raise InputError("a cluster's workers cannot read a pipe; name a file that they can see")
    with connect(scheduler) as client:

        def spread(read: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
            if not jobs:
                return []
            each = replace(options, threads=1)
            futures = {client.submit(read, *job, each, pure=False): n for n, job in enumerate(jobs)}
            outcomes = dict(as_completed(futures, "Reading"))
            return [_raise_if_failed(outcomes[number]) for number in range(len(jobs))]

        count = _RANGES_PER_THREAD * sum(client.nthreads().values())
        if path.is_dir():
            trace = read_folder(
                path, options, lambda files, _: spread(read_if_trace, [(each,) for each in files])
            )
        elif ranges := byte_ranges(path, count):
            parts = spread(omniprobe.read_range, [(path, *each) for each in ranges])
            trace = omniprobe.merge_parts(parts, os.fspath(source), options)
        else:
            (trace,) = spread(read_file, [(path,)])
    return refine(trace)


def _raise_if_failed(outcome: Any) -> Any:
    if isinstance(outcome, NumalocError):
        raise outcome
    if isinstance(outcome, BaseException):
        raise NumalocError(f"a Dask worker failed: {type(outcome).__name__}: {outcome}")
    return outcome
