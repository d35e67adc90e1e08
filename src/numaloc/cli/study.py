from typing import Any

import click

from numaloc.api.study import study
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show
from numaloc.sources.workloads.cases import STUDY_CASES, STUDY_MACHINE


@click.command("study")
@click.option(
    "--machine",
    default=STUDY_MACHINE,
    show_default=True,
    metavar="NAME|FILE",
    help="The study's figures are for the default.",
)
@click.option(
    "--case",
    "cases",
    multiple=True,
    metavar="NAME",
    help=f"Only this case: {', '.join(case.name for case in STUDY_CASES)}.",
)
@click.option(
    "--no-sweeps",
    "sweeps",
    flag_value=False,
    default=True,
    help="Skip the sweeps of batch size and sequence length.",
)
@options.threads_option
@options.memory_limit_option
@html_option
@options.json_option
def command(save_html: SaveHtml, as_json: bool, **arguments: Any) -> None:
    """The published case studies, computed afresh."""
    result = study(**arguments)
    save_html(result)
    show(result, as_json)
