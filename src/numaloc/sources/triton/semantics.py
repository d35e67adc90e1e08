"""What each access means beyond its addresses: how it is cached, and how it synchronises."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from numaloc.sources.triton.flow import DOTS, Flow, control_values
from numaloc.sources.triton.ir import Op, Value
from numaloc.trace.instructions import AtomicKind, CachePolicy, Eviction, Known, Ordering, Scope
from numaloc.trace.model import Operation

_SCOPES = {"": Scope.NONE, "cta": Scope.WORKGROUP, "gpu": Scope.DEVICE, "sys": Scope.SYSTEM}
_ORDERINGS = {
    "": Ordering.PLAIN,
    "relaxed": Ordering.RELAXED,
    "acquire": Ordering.ACQUIRE,
    "release": Ordering.RELEASE,
    "acq_rel": Ordering.ACQUIRE_RELEASE,
}
_ATOMIC_KINDS = {
    "tt.atomic_rmw": AtomicKind.REDUCTION,
    "tt.atomic_cas": AtomicKind.COMPARE_AND_SWAP,
}
# They tell lanes or workgroups apart, or move values between lanes.
_NOT_LANE_BY_LANE = (
    *("tt.get_program_id", "tt.make_range", "tt.call", "tt.trans", "tt.reshape", "tt.gather"),
    *("tt.histogram", "tt.split", "tt.join", "tt.cat", "tt.expand_dims", "ttg.local_load", *DOTS),
)


@dataclass(frozen=True)
class _Stored:
    """The grid's axes on which a store's place and its value depend."""

    place_axes: frozenset[int]
    value_axes: frozenset[int]
    follows_place: bool  # the value is a function of the address alone, or a constant

    def same_value(self, grid: tuple[int, int, int]) -> Known:
        ignored = {axis for axis, extent in enumerate(grid) if extent > 1} - self.place_axes
        if ignored & self.value_axes:
            return Known.NO
        # Workgroups that differ only along an ignored axis repeat the very same store.
        return Known.YES if ignored or self.follows_place else Known.UNKNOWN


@dataclass(frozen=True)
class Semantics:
    facts: Mapping[str, int] = field(default_factory=dict)
    stored: _Stored | None = None

    def on(self, grid: tuple[int, int, int]) -> dict[str, int]:
        """The keywords of `ProgramBuilder.add_site`, for a dispatch with this grid."""
        same_value = self.stored.same_value(grid) if self.stored else Known.UNKNOWN
        return {**self.facts, "same_value": same_value}


def semantics_of(flow: Flow, op: Op) -> Semantics:
    modifier = op.word(r"\bcache(?:_?[mM]odifier)? = (c[agsv]|w[bt])\b")
    ordering = _ORDERINGS[op.word(r"[ ,](relaxed|acquire|release|acq_rel),")]
    if "isVolatile = true" in op.text:
        ordering = Ordering.VOLATILE
    kind = _ATOMIC_KINDS.get(op.name, AtomicKind.UNKNOWN)
    sees_others = ordering != Ordering.PLAIN or modifier == "cv"
    facts = {
        "cache_policy": CachePolicy[modifier.upper() or "DEFAULT"],
        "eviction": Eviction[op.word(r"= evict_(first|last)\b").upper() or "NORMAL"],
        "scope": _SCOPES[op.word(r", (cta|gpu|sys),")],
        "ordering": ordering,
        "atomic_kind": AtomicKind.EXCHANGE if op.keyword == "exch" else kind,
        "polled": Known.of(_is_polled(flow, op, sees_others)),
        "result_used": Known.of(not flow.used.isdisjoint(op.results)),
    }
    is_store = flow.accesses[op].operation == Operation.WRITE
    return Semantics(facts, _stored(flow, op) if is_store else None)


def _enclosing(flow: Flow, op: Op) -> Iterator[Op]:
    """The operations around `op`, and those around each call of its function."""
    *inner, function = flow.ancestors(op)
    yield from inner
    for call in flow.ops:
        if call.name == "tt.call" and call.symbol == function.symbol:
            yield from _enclosing(flow, call)


def _is_polled(flow: Flow, op: Op, sees_others: bool) -> bool:
    """Whether what `op` read decides if it runs again, and only others can change that."""
    if op.name == "tt.atomic_poll":
        return True
    if not op.results or _takes_a_ticket(flow, op):
        return False
    for around in _enclosing(flow, op):
        deciding = flow.behind(control_values(around))
        if op.results[0] not in deciding or around.name == "scf.for":
            continue
        if sees_others or (around.name == "scf.while" and not _advances(flow, around, op)):
            return True
    return False


def _takes_a_ticket(flow: Flow, op: Op) -> bool:
    """Adding to a counter, as in a work queue, makes progress with no help from others."""
    if op.keyword not in ("add", "fadd"):
        return False
    added = flow.definitions.get(flow.accesses[op].data[0])
    return not (added and added.word(r"^arith.constant (?:dense<)?(0(?:\.0+e\+00)?)[ >]"))


def _advances(flow: Flow, loop: Op, load: Op) -> bool:
    """Whether a loop around a plain load walks or counts, as a search does."""
    inside = {value for each in loop.blocks for op in each.walk() for value in op.results}
    inside |= {value for block in loop.blocks for value in block.arguments}
    deciding = flow.behind(control_values(loop), inside.__contains__)
    addressing = flow.behind(flow.accesses[load].addressing, inside.__contains__)
    carried = zip(loop.blocks[0].arguments, loop.blocks[1].ops[-1].operands, strict=True)
    return any(
        now in addressing or (now in deciding and now in flow.behind([then], inside.__contains__))
        for now, then in carried
    )


def _stored(flow: Flow, op: Op) -> _Stored | None:
    """None if the value may depend on what other workgroups have done."""
    access = flow.accesses[op]
    value = flow.behind(access.data)
    makers = {flow.definitions[each] for each in value if each in flow.definitions}
    writers = [each for each in flow.accesses.values() if each.operation != Operation.READ]
    written = set().union(*(flow.tensors_behind(each.pointer) for each in writers))
    if any(
        written & flow.tensors_behind(flow.accesses[r].pointer) for r in makers & {*flow.accesses}
    ):
        return None
    guards = [each for around in _enclosing(flow, op) for each in control_values(around)]
    guards += [each.operands[0] for each in flow.ops if each.name == "cf.cond_br"]
    place = flow.behind([*access.addressing, *guards])
    return _Stored(_axes(flow, place), _axes(flow, value), _follows_place(flow, op))


def _follows_place(flow: Flow, store: Op) -> bool:
    """Whether each lane's value comes only from what all lanes share, and from its own offset."""
    access, arguments = flow.accesses[store], set(flow.entry.blocks[0].arguments)

    def is_lane_by_lane(values: set[Value]) -> bool:
        makers = [flow.definitions.get(each) for each in values - arguments]
        return all(op and not op.regions and op.name not in _NOT_LANE_BY_LANE for op in makers)

    offsets, sum_op = set(), flow.definitions.get(access.pointer)
    if sum_op and sum_op.name == "tt.addptr" and is_lane_by_lane(flow.behind(sum_op.operands[:1])):
        offsets = {sum_op.operands[1]}
    return is_lane_by_lane(flow.behind(access.data, lambda value: value not in offsets))


def _axes(flow: Flow, values: set[Value]) -> frozenset[int]:
    ids = (op for op in flow.ops if op.name == "tt.get_program_id" and op.results[0] in values)
    return frozenset("xyz".index(op.keyword) for op in ids)
