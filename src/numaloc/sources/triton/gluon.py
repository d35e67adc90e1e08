"""Gluon has no IR before layouts, so its lowered IR is restated in Triton's plain operations.

A buffer access becomes a load, store or atomic through pointers. An asynchronous copy becomes a
load and a store to LDS. What has no plain form is left as it is, and is refused by name later.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from numaloc.errors import InputError
from numaloc.sources.triton.ir import LDS, Block, Op, Type, Value

_DESCRIPTOR = re.compile(r"!ttg\.memdesc<((?:\d+x)*)")
_REFUSED = re.compile(r"ttg\.warp_specialize$|ttng\.(async_tma|tensormap|tc_gen5|tmem)|.*_tdm_")
_WITHOUT_EFFECT = re.compile(
    r"ttg\.local_dealloc|rocdl\.(s\.|sched|iglp)|amdg\.(\w*barrier|instruction_sched_hint)"
    r"|ttng\.fence_async_shared"
)


def as_plain_program(module: Block, kernel: str) -> Block:
    """Changes `module` in place."""
    for op in module.walk():
        if _REFUSED.match(op.name):
            where = f"{op.location[0]}: " if op.location else ""
            raise InputError(
                f"{where}in {kernel}, {op.name} belongs to Gluon's TMA, tensor memory or warp "
                "specialisation, which cannot be captured; leave this kernel out with --kernel"
            )
        for value in (*op.results, *(each for block in op.blocks for each in block.arguments)):
            if match := _DESCRIPTOR.match(value.type.element):
                value.type = Type(LDS, tuple(map(int, re.findall(r"\d+", match[1]))))
    _restate(module)
    return module


def _restate(block: Block) -> None:
    for inner in (each for op in block.ops for each in op.blocks):
        _restate(inner)
    block.ops = [plain for op in block.ops for plain in _Restating(op).ops()]


class _Restating:
    """The plain operations for one of Gluon's. They keep its place in the source."""

    def __init__(self, op: Op) -> None:
        self._op, self._before = op, list[Op]()
        # Tokens only order things, and the scalar after a buffer's pointer only swizzles caches.
        self._operands = [each for each in op.operands if "async.token" not in each.type.element]

    def ops(self) -> Iterator[Op]:
        op, name = self._op, self._op.name.partition(".")[2]
        if _WITHOUT_EFFECT.match(op.name):
            return
        if op.name == "scf.execute_region" and len(op.blocks) == 1:  # a stage of a warp pipeline
            *inside, end = op.blocks[0].ops
            yield from inside
            yield from self._copies(end.operands)
        elif name == "warp_group_dot_wait":
            yield from self._copies(op.operands)
        else:
            restate = getattr(self, f"_{name}", None) if name[:1] != "_" else None
            last = restate() if restate else [op]
            yield from (*self._before, *last)

    def _copies(self, sources: list[Value]) -> Iterator[Op]:
        for source, result in zip(sources, self._op.results, strict=True):
            yield self._like("ttg.convert_layout", [source], [result])

    def _like(self, name: str, operands: list[Value], results: list[Value], text: str = "") -> Op:
        text = f"{name} {text or self._op.text.partition(' ')[2]}"
        return replace(
            self._op, name=name, operands=operands, results=results, text=text, regions=[]
        )

    def _value(self, name: str, operands: list[Value], kind: Type, text: str = "%") -> Value:
        self._before.append(self._like(name, operands, [Value(kind)], text))
        return self._before[-1].results[0]

    def _buffer(self) -> tuple[Value, Value, list[Value]]:
        """The pointers, the mask, and the tensors of data."""
        at = next(at for at, each in enumerate(self._operands) if each.type.pointee)
        base, offsets = self._operands[at : at + 2]
        others = [v for v in self._operands[:at] + self._operands[at + 2 :] if v.type.shape]
        shape = offsets.type.shape
        spread = self._value("tt.splat", [base], Type(base.type.element, shape))
        pointers = self._value("tt.addptr", [spread, offsets], spread.type)
        # The hardware takes offsets as unsigned, and drops what is out of the buffer's range.
        zero = self._value("arith.constant", [], offsets.type, "dense<0>")
        mask = self._value("arith.cmpi", [offsets, zero], Type("i1", shape), "sge, %")
        for given in (each for each in others if each.type.element == "i1"):
            mask = self._value("arith.andi", [mask, given], mask.type)
        return pointers, mask, [each for each in others if each.type.element not in ("i1", LDS)]

    def _buffer_load(self) -> list[Op]:
        pointers, mask, other = self._buffer()
        return [self._like("tt.load", [pointers, mask, *other], self._op.results)]

    def _buffer_store(self) -> list[Op]:
        pointers, mask, data = self._buffer()
        return [self._like("tt.store", [pointers, *data, mask], [])]

    def _buffer_atomic_rmw(self) -> list[Op]:
        pointers, mask, data = self._buffer()
        return [self._like("tt.atomic_rmw", [pointers, *data, mask], self._op.results)]

    def _buffer_load_to_local(self) -> list[Op]:
        pointers, mask, other = self._buffer()
        return self._copy_to_lds([pointers, mask, *other])

    def _async_copy_global_to_local(self) -> list[Op]:
        return self._copy_to_lds([each for each in self._operands if each.type.element != LDS])

    def _copy_to_lds(self, operands: list[Value]) -> list[Op]:
        (target,) = (each for each in self._operands if each.type.element == LDS)
        loaded = Value(Type(operands[0].type.pointee or "", operands[0].type.shape))
        store = self._like("ttg.local_store", [loaded, target], [], "async")
        return [self._like("tt.load", operands, [loaded]), store]

    def _local_alloc(self) -> list[Op]:
        allocation = self._like("ttg.local_alloc", [], self._op.results)
        stores = [
            self._like("ttg.local_store", [v, *allocation.results], [], "%") for v in self._operands
        ]
        return [allocation, *stores]

    def _local_load(self) -> list[Op]:
        return [self._like("ttg.local_load", self._operands, self._op.results)]

    def _local_scatter(self) -> list[Op]:
        """It is not followed, so what it leaves in LDS is unknown."""
        target = next(each for each in self._operands if each.type.element == LDS)
        unknown = self._value(self._op.name, [], Type("i32", target.type.shape))
        kept = [self._op] if self._op.results else []
        return [*kept, self._like("ttg.local_store", [unknown, target], [], "%")]

    _local_atomic_scatter_rmw = _local_scatter

    def _warp_group_dot(self) -> list[Op]:
        """Hopper's product, which takes its operands from LDS and may ignore its accumulator."""
        *inputs, total = self._operands[:3]
        elements = re.findall(r"(?:memdesc|tensor)<(?:\d+x)+(\w+)", self._op.text)
        for at, each in enumerate(inputs):
            if each.type.element == LDS:
                inputs[at] = self._value(
                    "ttg.local_load", [each], Type(elements[at], each.type.shape)
                )
        for is_used in self._operands[3:]:
            zero = self._value("arith.constant", [], total.type, "dense<0>")
            total = self._value("arith.select", [is_used, total, zero], total.type)
        return [self._like("tt.dot", [*inputs, total], self._op.results)]
