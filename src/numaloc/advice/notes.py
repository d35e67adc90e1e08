"""The advice in sentences, for any report."""

from collections.abc import Iterator, Sequence

from numaloc.advice.co_schedule import GOAL
from numaloc.advice.results import (
    DispatchAdvice,
    FinerPages,
    FullAdvice,
    RemapAdvice,
    remote_removed,
    speedup,
)
from numaloc.advice.traffic import Traffic
from numaloc.cost.simulation.results import Simulation
from numaloc.support.units import format_bytes, in_words

_MAX_NAMED = 4
_NOTABLE_SHARE = 0.05
_NOTABLE_IMBALANCE = 1.1


def remap_notes(advice: DispatchAdvice) -> Iterator[str]:
    before, remap = advice.baseline.simulation, advice.remap
    if remap.withheld:
        yield f"The remap is withheld: {remap.withheld}."
    elif not remap.searched:
        yield "This dispatch is too small a part of the trace to have been searched."
    elif not remap.helps:
        yield "No remap that was tried helps, so keep the order; the remap is the identity."
    else:
        yield f"{_capitalised(remap.description)}."
        yield _saving_note(before, remap)
    if remap.caution:
        yield remap.caution


def _saving_note(before: Simulation, remap: RemapAdvice) -> str:
    old, new = Traffic.of(before), Traffic.of(remap.simulation)
    places = "past the L2s", "at the memory", "between partitions"
    cuts = {place: 1 - b / a for place, a, b in zip(places, old, new, strict=True) if a}
    notable = [f"{cut:.0%} {place}" for place, cut in cuts.items() if cut >= _NOTABLE_SHARE]
    traffic = f"cuts the traffic by {in_words(notable)}" if notable else ""
    if remap.speedup is None:
        return f"It {traffic or 'cuts the traffic a little'}; its time was not simulated."
    share = max(before.noise or 0, remap.simulation.noise or 0)
    noise, also = f"the noise is {share:.1%}", f", and {traffic}" * bool(traffic)
    if remap.saves == "time" and remap.speedup > 1 + share:
        return f"It is {remap.speedup:.2f}x as fast ({noise}){also}."
    if remap.saves == "time":
        return f"It is faster on average over other pages, though not on these ({noise}){also}."
    return (
        f"It {traffic or 'cuts the traffic a little'}, and gains no time that can be told from "
        f"chance ({noise})."
    )


def change_notes(advice: DispatchAdvice) -> Iterator[str]:
    for each in advice.changes:
        yield f"{each.speedup:.2f}x as fast: {each.description}."


def full_notes(advice: DispatchAdvice, page_bytes: int, footprint_bytes: int) -> Iterator[str]:
    before, full = advice.baseline.simulation, advice.full
    if not before.remote_bytes:
        yield "These addresses happen to be local. On other pages they would need pinning."
        return
    if full.simulation.remote_bytes >= before.remote_bytes:
        yield "No plan that was tried cuts the remote bytes without losing time."
    else:
        yield _schedule_note(advice)
        yield _placement_note(full, page_bytes, footprint_bytes)
        if full.placement.endswith("page-tables"):
            yield "Page tables: keep each entry in the partition of its page."
        gap = full.gap_closed
        closes = "" if gap is None else f" and closes {gap:.0%} of the gap to the ideal link"
        if gap is not None and gap <= 0:
            closes = ", but saves this dispatch no time"
        yield f"That removes {_share(full.remote_removed)} of the remote bytes{closes}."
    if slower := full.slower_plan:
        loss = speedup(slower, full.simulation)
        yield (
            f"Another plan removes {_share(remote_removed(before, slower))} of them, but "
            + (f"is slower: it takes {loss:.3f}x as long." if loss else "adds other traffic.")
        )
    elif (full.remote_removed or 0) < GOAL and not full.finer_pages:
        yield _remainder_note(full)
    if full.tiers:
        static, dynamic = full.tiers
        yield (
            f"The static tier ({_listed(static.operands)}) is placed once; the dynamic tier "
            f"({_listed(dynamic.operands)}) is placed again for each batch."
        )
    if full.finer_pages:
        yield from _finer_notes(full.finer_pages, page_bytes)


def _schedule_note(advice: DispatchAdvice) -> str:
    full = advice.full
    fewest, most = min(full.workgroups_per_die), max(full.workgroups_per_die)
    counts = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    busiest = max(full.records_per_die) * len(full.records_per_die) / sum(full.records_per_die)
    uneven = f", the busiest with {busiest:.2f}x the mean work" * (busiest > _NOTABLE_IMBALANCE)
    kept = "as the remap has it" if full.schedule == "remap" else f"keep {full.schedule}"
    how = full.schedule if " " in full.schedule else kept
    return f"Schedule: {how}. Workgroups on each die: {counts}{uneven}."


def _placement_note(full: FullAdvice, page_bytes: int, footprint_bytes: int) -> str:
    if not full.placement.startswith("pin"):
        return f"Placement: keep {full.placement}; pinning lost time or gained nothing."
    note = f"Placement: pin each {format_bytes(page_bytes)} page to its main reader"
    if not full.replicas:
        return f"{note}, with no copies."
    largest = sorted(full.replicas, key=lambda each: -each.replicated_bytes)
    return (
        f"{note}, and copy shared pages of {_listed([each.operand for each in largest])} to every "
        f"partition: {format_bytes(full.replicated_bytes)} more, "
        f"{_share(full.replicated_bytes / footprint_bytes)} of the footprint."
    )


def _remainder_note(full: FullAdvice) -> str:
    after = full.simulation
    heaviest = sorted(after.operands, key=lambda each: -each.remote_bytes)
    parts = [
        f"{each.name} {format_bytes(each.remote_bytes)}"
        for each in heaviest
        if each.remote_bytes >= _NOTABLE_SHARE * after.remote_bytes
    ]
    return (
        f"Still remote: {_listed(parts)}, in pages that balanced dies have to share. More copies "
        "help if nothing writes them (--replicate-budget). If the dies use different bytes of a "
        "page, so do smaller pages (--page-size) or another layout."
    )


def _finer_notes(finer: FinerPages, page_bytes: int) -> Iterator[str]:
    page, smaller = format_bytes(page_bytes), format_bytes(finer.page_bytes)
    yield (
        f"Pages of {page} defeat pinning. An interleave of {smaller} would remove "
        f"{_share(finer.remote_removed)} (--page-size {smaller.replace(' ', '')})."
    )
    alike: dict[tuple[int, int], list[str]] = {}
    for each in finer.operands:
        alike.setdefault((each.groups, each.run_bytes), []).append(each.operand)
    for (groups, run_bytes), names in alike.items():
        yield (
            f"Or change the layout of {_listed(names)}: a page serves {groups} sets of workgroups, "
            f"in runs of about {format_bytes(run_bytes)}. Make the axis that tells them apart the "
            "outermost, as [head, token, dim] does for attention."
        )


def _share(share: float | None) -> str:
    """Never rounded to all or nothing."""
    share = share or 0
    if 0.999 < share < 1 or 0 < share < 0.001:
        return "over 99.9%" if share > 0.5 else "under 0.1%"
    return f"{share:.1%}"


def _listed(names: Sequence[str]) -> str:
    hidden = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {hidden} more" * (hidden > 0) or "none here"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
