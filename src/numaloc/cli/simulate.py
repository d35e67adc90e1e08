from typing import Any

import click

from numaloc.api.inputs import optional_machine
from numaloc.api.simulate import simulate
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show


@click.command("simulate")
@click.argument("source")
@options.machine_option
@options.reading_options
@options.policy_options
@options.simulation_options
@options.export_option("counters")
@html_option
@options.json_option
def command(
    source: str,
    machine: str | None,
    open_trace: options.OpenTrace,
    export: options.Command,
    save_html: SaveHtml,
    as_json: bool,
    **arguments: Any,
) -> None:
    """The simulator alone: cycles, hits and bytes."""
    model = optional_machine(machine)
    result = simulate(open_trace(source), model, **arguments)
    export(result)
    save_html(result)
    show(result, as_json)
