"""Inductor's matrix product with a list of configurations, as `tune` and `prune` meet it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
import triton

import numaloc
from validation.kernels.triton_kernels import mm

if TYPE_CHECKING:
    from validation.ranking import Config

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def triton_configs(configs: "Sequence[Config]") -> list[Any]:
    names = ("TILE_M", "TILE_N", "TILE_K", "GROUP_M")
    return [
        triton.Config(dict(zip(names, each, strict=False)), each.warps, each.stages)
        for each in configs
    ]


def mm_arguments(device: str, dtype: str, m: int, n: int, k: int, b_layout: str) -> dict[str, Any]:
    shapes = {"a": (m, k), "b": (n, k), "c": (m, n)}
    tensors = {x: torch.empty(shapes[x], dtype=_DTYPES[dtype], device=device) for x in shapes}
    return tensors | {"M": m, "N": n, "K": k, "B_IS_NK": b_layout == "nk"}


def mm_grid(given: Mapping[str, int]) -> tuple[int]:
    return (triton.cdiv(given["M"], given["TILE_M"]) * triton.cdiv(given["N"], given["TILE_N"]),)


def autotuned_mm(configs: "Sequence[Config]", **problem: Any) -> None:
    kernel = triton.autotune(triton_configs(configs), key=["M", "N", "K"])(mm)
    kernel[mm_grid](**mm_arguments("cuda", **problem))


def pruned_mm(configs: "Sequence[Config]", machine: str, **problem: Any) -> "list[Config]":
    listed = triton_configs(configs)
    kept = numaloc.prune(mm, machine)(listed, mm_arguments("meta", **problem), grid=mm_grid)
    return [configs[listed.index(each)] for each in kept]
