import re
from typing import Any

import click

from numaloc.api.sweep import sweep
from numaloc.api.sweeps.grid import DEFAULT_POLICY
from numaloc.cli import options
from numaloc.cli.destinations import Output
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show
from numaloc.errors import InputError
from numaloc.report.tables import table_suffix


def _axes(
    _: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[str]]:
    """Giving a key again adds to its values."""
    axes: dict[str, list[str]] = {}
    for pair in pairs:
        ((key, text),) = options.parse_pairs([pair], option.opts[0]).items()
        if re.search(r"(^|,)[1-9]\d{0,2},0\d\d(,|$)", text):
            raise InputError(f"{pair}: a comma separates values, so write 1024 rather than 1,024")
        axes.setdefault(key, []).extend(filter(None, map(str.strip, text.split(","))))
    return axes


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
