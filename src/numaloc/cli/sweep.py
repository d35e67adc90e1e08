import re
from typing import Any

import click

from numaloc.api.sweep import sweep
from numaloc.api.sweeps.grid import DEFAULT_POLICY
from numaloc.cli import options
from numaloc.cli.destinations import Output
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show, warn
from numaloc.errors import InputError
from numaloc.report.tables import table_suffix


def _axes(
    _: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[str]]:
    """Giving a key again adds to its values."""
    axes: dict[str, list[str]] = {}
    for pair in pairs:
        ((key, text),) = options.parse_pairs([pair], option.opts[0]).items()
        _check_commas(pair, f"{option.opts[0]} {key}", text)
        axes.setdefault(key, []).extend(filter(None, map(str.strip, text.split(","))))
    return axes


def _check_commas(pair: str, option: str, text: str) -> None:
    """`16,384` is surely one number and `64,128` surely two. `100,200` is two, with a warning."""
    numbers = [int(each) for each in re.findall(r"\d{1,20}", text)]
    may_be_a_list = len(numbers) > 2 and numbers == sorted(numbers)
    for high, low in re.findall(r"(?:^|,) *([1-9]\d{0,2})(?=,(\d{3})(?:,|$))", text):
        joined, parts = int(high + low), (int(high), int(low))
        if not low.startswith("0"):
            if may_be_a_list or all(each.bit_count() == 1 for each in parts):
                continue
            if joined.bit_count() > 1 and (joined % 512 or all(each % 32 == 0 for each in parts)):
                warn([f"{pair}: {high},{low} is read as two values; for one, write {joined}"])
                continue
        raise InputError(
            f"{pair}: a comma separates values, so write {joined} rather than {high},{low}. "
            f"For two values, write {option}={parts[0]} {option}={parts[1]}"
        )


@click.command("sweep")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--set",
    "parameters",
    multiple=True,
    metavar="KEY=A,B,...",
    callback=_axes,
    help="The values of a workload's parameter.",
)
@click.option(
    "--machine",
    "machines",
    multiple=True,
    callback=lambda context, option, names: names or None,
    metavar="NAME|FILE",
    help="Repeat it for each machine. Default: the preset of each trace's target.",
)
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="KEY=A,B,...",
    callback=_axes,
    help="The values of a machine's field, as in l2.size_bytes=2MB,4MB.",
)
@click.option(
    "--schedule",
    "schedules",
    multiple=True,
    default=[DEFAULT_POLICY],
    metavar="POLICY",
    help=f"Repeat it for each schedule; `{DEFAULT_POLICY}` is the machine's own.",
)
@click.option(
    "--placement",
    "placements",
    multiple=True,
    default=[DEFAULT_POLICY],
    metavar="POLICY[+...]",
    help="Repeat it for each placement; + joins the steps of one.",
)
@options.simulation_options
@options.selection_options
@click.option(
    "-o",
    "--output",
    type=Output(table_suffix),
    metavar="FILE",
    help="Write the table to a .csv, .parquet or .arrow file.",
)
@click.option(
    "--checkpoint",
    type=Output(),
    metavar="FILE",
    help="Save points here as they finish, and resume from it. Default: OUTPUT.points.jsonl.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@html_option
@options.json_option
def command(
    output: str | None, checkpoint: str | None, save_html: SaveHtml, as_json: bool, **arguments: Any
) -> None:
    """Simulate a grid of sources, parameters, machines and policies."""
    if output is not None:
        checkpoint = checkpoint or f"{output}.points.jsonl"
    result = sweep(checkpoint=checkpoint, **arguments)
    if output is not None:
        result.table("points").save(output)
    save_html(result)
    show(result, as_json)
