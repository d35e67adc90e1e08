"""Workloads by name."""

from collections.abc import Callable
from dataclasses import replace

from numaloc.errors import InputError, unknown_name
from numaloc.sources.workloads.builtin.attention import attention
from numaloc.sources.workloads.builtin.attention_backward import attention_backward
from numaloc.sources.workloads.builtin.decode import gqa_decode, mha_decode
from numaloc.sources.workloads.builtin.elementwise import elementwise
from numaloc.sources.workloads.builtin.gemm import gemm
from numaloc.sources.workloads.builtin.mla_decode import mla_decode
from numaloc.sources.workloads.builtin.moe import moe
from numaloc.sources.workloads.builtin.paged_decode import paged_decode
from numaloc.sources.workloads.builtin.prefill import prefill
from numaloc.sources.workloads.builtin.probes import cyclic_sweep, pointer_chase
from numaloc.sources.workloads.builtin.projection import projection
from numaloc.sources.workloads.builtin.softmax import softmax
from numaloc.sources.workloads.parameters import bind
from numaloc.support.user_code import blaming, load_function, names_function
from numaloc.trace.model import Trace

PREFIX = "workload:"

BUILT_IN: dict[str, Callable[..., Trace]] = {
    "projection": projection,
    "mha-decode": mha_decode,
    "gqa-decode": gqa_decode,
    "paged-decode": paged_decode,
    "mla-decode": mla_decode,
    "prefill": prefill,
    "moe": moe,
    "gemm": gemm,
    "attention": attention,
    "attention-backward": attention_backward,
    "softmax": softmax,
    "elementwise": elementwise,
    "pointer-chase": pointer_chase,
    "cyclic-sweep": cyclic_sweep,
}


def find_workload(name: str) -> Callable[..., Trace]:
    if names_function(name):
        return load_function(name)
    if name not in BUILT_IN:
        raise unknown_name("workload", name, BUILT_IN)
    return BUILT_IN[name]


def workload(name: str, /, **parameters: object) -> Trace:
    """The trace of a built-in workload, or of your own if `name` is `FILE.py:FUNCTION`.

    `numaloc workloads` lists the names and parameters. Values may also be text, such as "128K".
    """
    name = name.removeprefix(PREFIX)
    function = find_workload(name)
    arguments = bind(name, function, parameters)
    if name in BUILT_IN:
        trace = function(**arguments)
    else:
        with blaming(name.rpartition(":")[0]):
            trace = function(**arguments)
        if not isinstance(trace, Trace):
            raise InputError(f"{name} must return a Trace; end it with `return build.finish()`")
    return replace(trace, source=PREFIX + name)
