"""How far ahead the compiler's software pipelining issues a load, read from the lowered IR."""

import re
from typing import NamedTuple

from numaloc.sources.triton.ir import Block, Op

_PRODUCT = re.compile(r"tt\.dot|ttng\.(warp_group_dot$|tc_gen5_mma)")
_PASSES_ON = re.compile(r".*commit_group|arith\.select")


class Prefetch(NamedTuple):
    """When a wave waits for the load, `depth` iterations' worth of it have been issued.

    A `late` load is issued after its iteration's products, so that one fewer of those hides it.
    """

    depth: int = 0
    late: bool = False


def find_prefetch(load: Op, loop: Op, copies_before: int) -> Prefetch:
    """`copies_before` counts the load's copies that fill the pipeline before the loop."""
    body = loop.blocks[-1]
    if not copies_before or load not in body.ops:
        return Prefetch(copies_before)
    products = [at for at, op in enumerate(body.ops) if _PRODUCT.match(op.name)]
    issued_at = body.ops.index(load)
    late = any(at < issued_at for at in products)
    use = _first_use(body, issued_at) if loop.name == "scf.for" else None
    if use is None:  # a copy engine reports to a barrier, and gives no value to follow
        return Prefetch(copies_before, late)
    iterations, used_at = use
    if not iterations and not any(issued_at < at < used_at for at in products):
        return Prefetch()  # such as an index that a prefetched load needs at once
    return Prefetch(iterations + (issued_at < used_at), late)


def _first_use(body: Block, issued_at: int) -> tuple[int, int] | None:
    """How many iterations later the load's value or token is first needed, and by which op."""
    values, start = set(body.ops[issued_at].results), issued_at + 1
    for iterations in range(len(body.arguments)):
        for at, op in enumerate(body.ops[start:-1], start):
            users = (op, *(inner for block in op.blocks for inner in block.walk()))
            if any(not values.isdisjoint(each.operands) for each in users):
                if not _PASSES_ON.fullmatch(op.name):
                    return iterations, at
                values.update(op.results)
        carried = zip(body.arguments[1:], body.ops[-1].operands, strict=True)
        values, start = {argument for argument, value in carried if value in values}, 0
    return None
