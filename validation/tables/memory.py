"""Streams, atomics and cache probes."""

from functools import partial

from validation.kernels import streams
from validation.rows import KIB, LINE_BYTES, MIB, Caches, Line, Row, Timer, whole

# A stream is steady long before these, and writes have by then overflowed the LLC.
_MOST_BYTES_PER_WORKGROUP = {"read": 2 * MIB, "write": 16 * MIB, "copy": 8 * MIB}
_MOST_WORKGROUPS = 1 << 15
_LOADS_AND_STORES = {"init": (0, 1), "read": (1, 0), "scale": (1, 1), "triad": (3, 1)}


def mi355x_stream(line: Line) -> Row:
    operation, workgroups = line["op"], line["workgroups"]
    block_bytes = line["waves"] * line["unroll"] * KIB
    blocks = line["footprint_mib"] * MIB // workgroups // block_bytes
    simulated = min(blocks, _MOST_BYTES_PER_WORKGROUP[operation] // block_bytes)
    kernel = partial(
        streams.stream,
        *(operation, workgroups, line["waves"], line["unroll"], simulated),
        packed=line["placement"] == "packed",
        grid=line["pattern"] == "grid",
        modifier=line["load_modifier"] or "",
    )
    moved_bytes = blocks * workgroups * block_bytes * (2 if operation == "copy" else 1)
    shape = (operation, line["placement"], workgroups, line["waves"], line["unroll"])
    return Row(
        "{} {} {} workgroups of {} waves x {} KiB ".format(*shape)
        + f"{line['pattern']} {line['load_modifier'] or ''}".strip(),
        "mi355x",
        shape,
        ((kernel, blocks / simulated),),
        {"seconds": moved_bytes / line["gbps"] / 1e9},
        moved_bytes / LINE_BYTES * simulated / blocks,
        Timer.EVENTS,
        # A shortened stream of writes must not find room that the whole one would not.
        Caches.DIRTY if operation != "read" and simulated < blocks else Caches.EMPTY,
        moved_bytes,
    )


def mi355x_splitk(line: Line) -> Row:
    read_kib, out_kib = line["read_mib_per_tile"] * KIB, line["out_kib_per_tile"]
    sizes = (line["tiles"], read_kib, out_kib, line["waves"], line["block_kib"])
    return Row(
        f"{line['variant']}, {line['splits']} splits of {line['read_mib_per_tile']} MiB",
        "mi355x",
        (line["splits"], read_kib),
        whole(partial(streams.split_k, line["variant"], line["splits"], *sizes)),
        {"seconds": line["time_us"] * 1e-6},
        line["tiles"] * (read_kib + 4 * line["splits"] * out_kib) * KIB / LINE_BYTES,
        Timer.EVENTS,
        Caches.EMPTY,
        line["tiles"] * (read_kib + out_kib) * KIB,
    )


def mi355x_atomics(line: Line) -> Row:
    shape = (line["op"], line["dtype"].removesuffix("x2"), line["lanes"], line["workgroups"])
    size_bytes = line["workgroups"] * line["kib_per_workgroup"] * KIB
    return Row(
        "{} {} {}, {} workgroups".format(*shape),
        "mi355x",
        shape,
        whole(partial(streams.one_tile, *shape, line["waves"])),
        {"seconds": line["time_us_per_workgroup"] * 1e-6},
        4 * size_bytes / LINE_BYTES,
        Timer.IN_KERNEL,
        Caches.WARM if line["caches"] == "warm" else Caches.EMPTY,
        size_bytes,
    )


def mi355x_reread_counters(line: Line) -> Row:
    workgroups, kib, passes = line["workgroups"], line["kib_per_workgroup"], line["passes"]
    blocks = kib // (line["waves"] * line["unroll"])
    lines = workgroups * kib * KIB * passes / LINE_BYTES
    if line["op"] == "read":
        hits, measured = line["tcc_hit"], {"l1_hit_rate": 1 - line["l1_to_l2_reads"] / lines}
    else:  # the counters take a stored line for two requests
        hits = line["tcc_hit"] - lines
        measured = {"l2_written_bytes": 64 * line["fabric_write_requests_64b"]}
    sizes = (workgroups, line["waves"], line["unroll"], blocks)
    return Row(
        f"{line['op']} {kib} KiB a workgroup, {passes} times",
        "mi355x",
        (line["op"], kib),
        whole(partial(streams.stream, line["op"], *sizes, passes=passes)),
        measured | {"l2_hit_rate": hits / (hits + line["tcc_miss"])},
        lines,
        Timer.PROFILER,
        Caches.EMPTY,
        workgroups * kib * KIB,
    )


def mi355x_l2_retention(line: Line) -> Row:
    shape = line["written_mib"], line["other_read_mib"]
    modifier, read_first = line["store_modifier"] or "", line["read_before_write"]
    kernel = partial(streams.retention, *shape, modifier, read_first)
    return Row(
        f"{'read and ' * read_first}write{modifier} {shape[0]} MiB, read {shape[1]} MiB of other",
        "mi355x",
        shape,
        # The difference of the two is the reading back.
        ((partial(kernel, True), 1), (partial(kernel, False), -1)),
        {"l2_hit_rate": line["readback_hit_pct"] / 100},
        4 * sum(shape) * MIB / LINE_BYTES,
        Timer.IN_KERNEL,
        Caches.EMPTY,
        sum(shape) * MIB,
    )


def stream_by_occupancy(line: Line) -> Row:
    loads, stores = _LOADS_AND_STORES[line["kernel"]]
    threads, per_cu = line["block_threads"], line["blocks_per_cu"]
    lanes_per_wave = 64 if line["gpu"].startswith("MI") else 32
    sizes = (loads, stores, threads, per_cu, _MOST_WORKGROUPS, lanes_per_wave)
    moved_bytes = 8 * line["elements"] * (loads + stores)
    weight = line["elements"] / threads / _MOST_WORKGROUPS
    return Row(
        f"{line['gpu']} {line['kernel']}, {per_cu} x {threads} threads a CU",
        line["gpu"].lower(),
        (threads, per_cu),
        ((partial(streams.one_element_each, *sizes), weight),),
        {"seconds": moved_bytes / line["gbps"] / 1e9},
        moved_bytes / weight / LINE_BYTES,
        Timer.BACK_TO_BACK,
        Caches.DIRTY if stores else Caches.EMPTY,
        moved_bytes,
    )
