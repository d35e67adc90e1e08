import sys
from typing import Any

import click

import numaloc
from numaloc.api.gate import Condition
from numaloc.api.inputs import optional_machine
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import CHECK_FAILED, show, warn


@click.command("analyze")
@click.argument("source")
@options.machine_option
@options.reading_options
@options.policy_options
@click.option(
    "--no-simulate", "simulate", flag_value=False, default=True, help="Stop before the simulator."
)
@click.option("--diagnose", is_flag=True, help="Find what binds, and show roofs and misses.")
@options.simulation_options
@options.chunk_options
@click.option(
    "--fail-if",
    multiple=True,
    metavar="EXPR",
    help="Exit 1 if a dispatch meets it: 'slowdown>1.3', 'locality<50%', 'l2_hit_rate<0.8', "
    "'remote_bytes>64MB', 'racing_bytes>0', 'OUT.unwritten_bytes>0'.",
)
@options.export_option("operands", "counters", "chunks")
@click.option("--scheduler", metavar="ADDRESS", help="Read the trace on this Dask cluster.")
@html_option
@options.json_option
def command(
    source: str,
    machine: str | None,
    open_trace: options.OpenTrace,
    fail_if: tuple[str, ...],
    export: options.Command,
    scheduler: str | None,
    save_html: SaveHtml,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Who shares each tensor, how local it is, and what that costs."""
    # Mistakes fail before any reading.
    for condition in fail_if:
        Condition.parse(condition)
    model = optional_machine(machine)
    result = numaloc.analyze(open_trace(source, scheduler=scheduler), model, **arguments)
    failures = [each for condition in fail_if for each in result.failures(condition)]
    export(result)
    save_html(result)
    show(result, as_json)
    if failures:
        warn(failures, "failed")
        sys.exit(CHECK_FAILED)
