"""One description, drawn twice."""

from dataclasses import replace

import pytest

import numaloc
from numaloc.api.listing import list_dispatches
from numaloc.api.machines import list_machines
from numaloc.api.workloads import list_workloads
from numaloc.report import page, terminal
from numaloc.report.blocks import Column, OnPage, Report, Table, Text
from numaloc.report.charts import shapes
from numaloc.report.descriptions import analysis
from numaloc.report.values import size
from numaloc.trace.model import Trace
from tests.programs import Access, dispatch_of
from tests.report.pages import BASE, HOSTILE, Document, pairs


def drawn(*blocks):
    report = Report("test", "title", [], blocks)
    return terminal.render(report, ()), Document(page.render(report, (), ()))


def test_each_medium_has_its_own_share_of_a_table():
    columns = [
        Column("name", ["a", "b", "c"]),
        Column("size", [2048, None, 1], size),
        Column("unknown", [None] * 3, size),
        Column("aside", ["x", "y", "z"], page_only=True),
    ]
    text, document = drawn(Table(columns, "lighter thing", terminal_rows=1, page_rows=2))
    header, _, row, note = text.splitlines()
    assert (header, row) == ("name  size", "a     2 KB")
    assert note == "And 2 lighter things; --json lists each."
    assert document.text_of("th") == ["name", "size", "aside"]
    assert document.text_of("td") == ["a", "2 KB", "x", "b", "-", "y"]
    assert document.attribute("data-tip") == ["2,048 bytes"]
    assert document.text_of("p") == ["And 1 lighter thing; --json lists each."]


def test_a_terminal_gets_the_stand_in_for_what_a_page_shows():
    text, document = drawn(OnPage(lambda: [Text("drawing")], [Text("words")]))
    assert (text, document.text_of("p")) == ("words", ["drawing"])


def test_a_terminal_pays_for_no_chart_or_map(monkeypatch):
    result = numaloc.analyze(Trace((pairs(),)), "mcm4", diagnose=True, flops=1e6)
    monkeypatch.setattr(analysis, "map_blocks", lambda *_: pytest.fail("a map"))
    monkeypatch.setattr(shapes.Figure, "__init__", lambda *_, **__: pytest.fail("a chart"))
    assert "What binds" in str(result)
    assert "bytes moved" in str(numaloc.compare(result, result))


@pytest.mark.parametrize(
    "call",
    [
        numaloc.simulate,
        numaloc.inspect,
        list_dispatches,
        lambda _: list_machines(),
        lambda _: list_workloads("gemm"),
        lambda _: numaloc.check_remap(lambda pid, count: pid, 8),
    ],
)
def test_every_result_has_an_inert_page_with_its_terminals_columns(call):
    result = call(Trace((pairs(kernel=HOSTILE, name=HOSTILE), pairs(id=2))))
    document = Document(result.to_html())
    tags = [tag for tag, _ in document.elements]
    assert (tags.count("script"), tags.count("img")) == (1, 0)
    assert document.text_of("td", "p")
    text = str(result)
    assert all(word in text for title in document.text_of("th") for word in title.split())


def test_the_target_and_the_types_are_shown_where_known():
    plain = pairs()
    typed = replace(plain.operands[0], dtype="bf16", shape=(512, 1024), strides=(1024, 1))
    trace = Trace((replace(plain, operands=(typed,), target="sm_90"),))
    result = numaloc.analyze(trace, simulate=False)
    document = Document(result.to_html())
    assert "on h100, compiled for sm_90" in str(result)
    assert "x bf16[512,1024]" in str(result)
    assert "bf16[512,1024]" in document.text_of("td")
    assert "compiled for sm_90" in document.text_of("li")
    assert "strides [1024, 1], in elements" in document.attribute("data-tip")
    assert "sm_90" in str(list_dispatches(trace))
    assert "type" not in Document(numaloc.analyze(Trace((plain,))).to_html()).text_of("th")


def test_dispatches_that_share_differently_are_not_folded():
    def reading(slice_of, id):
        records = [Access(each, (BASE + 16 * slice_of(each),), 16) for each in range(4)]
        return dispatch_of(records, id=id)

    dispatches = reading(lambda w: w, 1), reading(lambda w: 0, 2), reading(lambda w: w + 8, 3)
    text = str(numaloc.analyze(Trace(dispatches), simulate=False))
    assert "2 launches like this one (ids 1, 3)" in text
    assert "Dispatch 2:" in text


def test_a_long_kernel_name_keeps_both_ends_in_a_table():
    name = "void gemm<" + "x" * 200 + ", 128>"
    listing = list_dispatches(Trace((pairs(kernel=name),)))
    _, _, row = str(listing).splitlines()
    assert "void gemm<" in row
    assert "x, 128>" in row
    assert name in Document(listing.to_html()).attribute("data-tip")
