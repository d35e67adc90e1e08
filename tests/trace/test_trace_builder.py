from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given

import numaloc
from tests.programs import Access, accesses_of
from tests.sources.logs.omniprobe_samples import (
    BASE,
    assert_same_trace,
    lanes,
    load_records,
    records,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


def built(*arguments, **columns):
    builder = numaloc.TraceBuilder()
    builder.add(*arguments, **columns)
    return list(accesses_of(builder.build().dispatches[0]))


@given(records())
def test_batches_give_what_a_log_of_the_same_records_gives(folder, written):
    for fields in written:
        fields.update(xcc_id=0, dispatch_id=fields["dispatch_id"] % 1000)
    builder = numaloc.TraceBuilder()
    for batch in (written[:3], written[3:]):

        def column(key, batch=batch):
            return np.array([fields[key] for fields in batch])

        builder.add(
            [address for fields in batch for address in fields["addresses"]],
            np.cumsum([0, *column("active_lane_count")]),
            x=column("block_idx_x"),
            wave=column("wave_num"),
            operation=column("op_type"),
            line=column("dwarf_line"),
            column=7,
            dispatch=column("dispatch_id"),
        )
    for fields in written:
        builder.describe(fields["dispatch_id"], kernel=fields["kernel_name"])
    assert_same_trace(builder.build(), load_records(folder, written))


def test_the_forms_of_addresses():
    grid = np.array([[64, 72, 80], [0, 0, 0], [8, 16, 24]])
    active = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert built(grid, active=active, x=[0, 1, 2], width_bytes=[2, 2, 8], line=1) == [
        Access(0, (64, 80), 2),
        Access(2, (16,), 8),
    ]
    assert built(grid.T[:1], x=1, operation="atomic", line=1) == [Access(1, (64, 0, 8), 8, 3)]
    assert built(np.int32([4, 12]), x=0, operation=2, line=1) == [
        Access(0, (4,), 4, 2),
        Access(0, (12,), 4, 2),
    ]


@pytest.mark.extras
def test_arrow_columns_sliced_and_chunked():
    import pyarrow as pa

    columns = {
        "addresses": pa.array([[1], [8, 16], [32]], pa.list_(pa.uint64())),
        "x": [9, 0, 1],
        "operation": pa.array(["read", "read", "write"]).dictionary_encode(),
    }
    table = pa.table(columns)
    table = pa.concat_tables([table.slice(1, 1), table.slice(2)])
    expected = [Access(0, (8, 16), 8), Access(1, (32,), 4, 2)]
    assert built(**{name: table[name] for name in columns}, line=1) == expected
    pairs = pa.array([[0, 0], [8, 16]], pa.list_(pa.int64(), 2))
    assert built(pairs.slice(1), x=0, line=1) == expected[:1]
    with pytest.raises(numaloc.InputError, match="addresses has nulls"):
        built(pa.array([[1], None]), x=0)


def test_raw_amd_lanes_are_filtered_on_request():
    builder = numaloc.TraceBuilder(filter_lanes=True)
    builder.add([[*lanes(BASE, 4), 1 << 48, BASE - 2**31]], x=0)
    assert builder.build().dispatches[0].dropped_lanes == {"lds": 1, "phantom": 1}


def test_what_is_described_reaches_the_dispatch():
    builder = numaloc.TraceBuilder(lanes_per_wave=32)
    builder.add([4096], x=1, y=1, wave=2, dispatch=5)
    builder.describe(5, kernel="k", grid=(4, 2), flops=99)
    operand = numaloc.Operand("a", 4096, 4)
    [launch] = builder.build(operands=[operand]).dispatches
    assert (launch.id, launch.kernel, launch.grid, launch.flops) == (5, "k", (4, 2, 1), 99)
    assert (launch.workgroup_ids.tolist(), launch.operands) == ([5], (operand,))
    assert (launch.resources.waves, launch.resources.lanes_per_wave) == (3, 32)
    builder.describe(5, grid=[2])
    with pytest.raises(numaloc.InputError, match="outside the grid"):
        builder.build()


def test_threads_can_feed_and_build_at_once():
    builder = numaloc.TraceBuilder()

    def feed(x):
        for step in range(20):
            builder.add([lanes(4096 * x + 64 * step, 16)], x=x, line=1)
        return builder.build().dispatches[0].records

    with ThreadPoolExecutor(4) as pool:
        assert min(pool.map(feed, range(8))) >= 20
    assert list(accesses_of(builder.build().dispatches[0])) == [
        Access(x, tuple(lanes(4096 * x + 64 * step, 16))) for x in range(8) for step in range(20)
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"addresses": [0.5, 1]}, "addresses must be integers"),
        ({"addresses": [[0], [1, 2]]}, "ragged"),
        ({"addresses": [0, -8], "dispatch": [0, 1]}, "negative"),
        ({"addresses": np.zeros((1, 65), int)}, "record 0 has over 64 lanes"),
        ({"offsets": [0, 1]}, "offsets must run from 0"),
        ({"offsets": [0, 2, 1, 2]}, "offsets must ascend"),
        ({"x": [0, 1, 2]}, "x has shape"),
        ({"x": -1}, "x must be from 0"),
        ({"wave": 128}, "wave must be from 0 to 127"),
        ({"operation": ["read", "load"]}, "not 'load'"),
        ({"operation": 0}, "1 read, 2 write"),
        ({"active": [True, False]}, "`active`"),
    ],
)
def test_a_refused_batch_leaves_nothing(columns, message):
    builder = numaloc.TraceBuilder()
    with pytest.raises(numaloc.InputError, match=message):
        builder.add(**{"addresses": [0, 8], "x": 0} | columns)
    with pytest.raises(numaloc.InputError, match="holds no access"):
        builder.build()
