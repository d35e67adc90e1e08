from dataclasses import replace
from typing import Any

import click

from numaloc.api.tune import tune_script
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show
from numaloc.cli.scripts import compute_option, running_script, script_arguments
from numaloc.machines.default import DEFAULT_MACHINE
from numaloc.sources.targets import TARGETS


@click.command("tune", context_settings={"allow_interspersed_args": False})
@click.option(
    "--machine",
    metavar="NAME|FILE",
    help="A preset (see `numaloc machines`) or a TOML file. Default: the preset of --target, or "
    f"else {DEFAULT_MACHINE}.",
)
@click.option(
    "--target", metavar="|".join(TARGETS), help="The GPU to compile for. Default: the machine's."
)
@click.option("--kernel", metavar="REGEX", help="Rank only kernels whose names match.")
@click.option("--exact", is_flag=True, help="Simulate all of each launch, however long that takes.")
@compute_option
@options.threads_option
@html_option
@options.json_option
@script_arguments
def command(
    save_html: SaveHtml, as_json: bool, script: str, arguments: tuple[str, ...], **given: Any
) -> None:
    """Rank the configurations of a script's autotuned Triton kernels, with no GPU.

    Whatever follows SCRIPT is passed to it.
    """
    with running_script(as_json) as alerts:
        tuning, failure = tune_script(script, arguments, alerts, **given)
    save_html(tuning)
    show(tuning if as_json else replace(tuning, warnings=alerts.unsaid(tuning.warnings)), as_json)
    if failure is not None:
        raise failure
