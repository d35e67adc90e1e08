"""What the fuzz targets found, each with its right answer."""

from tests.sources.logs.nvidia_samples import (
    GLOBAL,
    addresses_of,
    launch_line,
    load_text,
    record_line,
)


def oldest_omniprobe_pair(timestamp, address):
    return (
        f'{{"exec": 0x1,"timestamp": {timestamp},"dwarf_line": 12,"dwarf_column": 7,'
        '"block_idx_x": 0,"block_idx_y": 0,"block_idx_z": 0,"wave_num": 1,"xcc_id": 4,"se_id": 2,'
        f'"cu_id": 9,"active_lane_count": 1,"addresses": [{address:#x}]}}\n'
        f'ADDRESS_MESSAGE,{timestamp},"k",12,3,0x0000000000000001,4,2,9,1,{address:#018x}\n'
    )


def test_a_damaged_row_does_not_take_the_next_record_with_it(tmp_path):
    damaged = oldest_omniprobe_pair(1, GLOBAL)[:-2] + "?\n"
    trace = load_text(tmp_path, damaged + oldest_omniprobe_pair(2, GLOBAL + 64))
    assert addresses_of(trace.dispatches[0]) == [(GLOBAL + 64,)]


def test_a_launch_line_with_no_id_is_damage(tmp_path):
    trace = load_text(tmp_path, launch_line(0).replace("id 0 - grid", "id - grid") + record_line(0))
    assert [dispatch.kernel for dispatch in trace.dispatches] == ["unknown"]
    assert "line 1: its launch cannot be read" in trace.warnings[0]
