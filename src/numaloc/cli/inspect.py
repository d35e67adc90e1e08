from typing import Any

import click

from numaloc.api.inspect import inspect
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show
from numaloc.errors import InputError


@click.command("inspect")
@click.argument("source")
@click.option("--workgroup", default="0,0,0", show_default=True, metavar="X,Y,Z")
@options.unused_machine_option
@options.reading_options
@options.chunk_options
@options.export_option("chunks", "overlaps")
@html_option
@options.json_option
def command(
    source: str,
    workgroup: str,
    open_trace: options.OpenTrace,
    export: options.Command,
    save_html: SaveHtml,
    as_json: bool,
    **arguments: Any,
) -> None:
    """One workgroup: its strides, chunks and overlaps."""
    try:
        coordinates = [int(part) for part in workgroup.strip("()[] ").split(",")]
    except ValueError:
        raise InputError(f"--workgroup takes X,Y,Z, such as 3,1,0, not {workgroup!r}") from None
    result = inspect(open_trace(source), coordinates, **arguments)
    export(result)
    save_html(result)
    show(result, as_json)
