"""What `prune` costs, in CPU time, against compiling all the configurations."""

import os
import time

import pytest
import triton

import numaloc
from numaloc.sources.targets import target_on
from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, Variant, compiling_for
from validation.kernels.autotuned import mm_arguments, mm_grid, triton_configs
from validation.kernels.triton_kernels import mm
from validation.ranking import Config

# Tiles, waves and stages of the kind that Triton's matrix tutorial and Inductor try.
NVIDIA = [
    (32, 32, 32, 2, 3),
    (32, 64, 32, 2, 5),
    (64, 32, 32, 2, 5),
    (64, 64, 32, 4, 2),
    (64, 64, 64, 8, 3),
    (64, 64, 128, 4, 3),
    (64, 128, 32, 4, 4),
    (64, 128, 64, 4, 3),
    (64, 256, 32, 4, 4),
    (128, 32, 32, 4, 4),
    (128, 64, 32, 4, 4),
    (128, 64, 64, 8, 3),
    (128, 128, 32, 4, 4),
    (128, 128, 64, 4, 3),
    (128, 256, 64, 8, 3),
    (256, 128, 64, 8, 3),
]
AMD = [(*each[:4], 2) for each in NVIDIA]
CASES = {
    "h100": ("h100", NVIDIA, (4096, 4096, 4096)),
    "h100, a vast launch": ("h100", NVIDIA, (16384, 32768, 16384)),
    "a100": ("a100", NVIDIA, (4096, 4096, 4096)),
    "mi300x": ("mi300x", AMD, (4096, 4096, 4096)),
}


def cpu_seconds(work):
    """Of this process and of the assembler that it starts."""

    def now():
        return time.process_time() + sum(os.times()[2:4])

    started = now()
    work()
    return now() - started


@pytest.mark.parametrize("case", CASES)
def test_prune_against_compiling_all(case, report_ratio, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    machine, tiles, shape = CASES[case]
    configs = triton_configs([Config(*each[:3], 8, *each[3:]) for each in tiles])
    given, keywords = mm_arguments("meta", "fp16", *shape, "nk"), {"grid": mm_grid}
    target = target_on(numaloc.load_machine(machine))

    def compile_all(listed, given):
        launch = AutotunedLaunch(mm, listed, given, keywords)
        with compiling_for(target):
            for config in listed:
                variant = Variant(launch, config, target)
                triton.compile(variant.src, options=vars(variant.options))

    # Neither side is charged for what a process pays once: imports, and hashing Triton's files.
    small = mm_arguments("meta", "fp16", 256, 256, 256, "nk")
    compile_all(configs[:1], small)
    numaloc.prune(mm, machine, keep=1)(configs[:2], small, **keywords)

    def prune():
        kept = numaloc.prune(mm, machine)(configs, given, **keywords)
        assert len(kept) == 5
        assert configs[0] not in kept

    # A shared machine's speed drifts, so the short job is timed on both sides of the long one.
    before, theirs = cpu_seconds(prune), cpu_seconds(lambda: compile_all(configs, given))
    ours = (before + cpu_seconds(prune)) / 2
    report_ratio(
        f"prune, {case}",
        ours / theirs,
        target=0.25,
        at_most=True,
        ours=f"{ours:.2f} s",
        peer=f"compiling {len(configs)} configurations {theirs:.1f} s",
    )
