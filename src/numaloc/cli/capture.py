from dataclasses import replace
from typing import Any

import click

from numaloc.api.capture import capture_script
from numaloc.api.listing import list_dispatches
from numaloc.cli import options
from numaloc.cli.destinations import Output
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show, warn
from numaloc.cli.scripts import compute_option, running_script, script_arguments
from numaloc.errors import InputError
from numaloc.sources.logs.save import output_suffix, save
from numaloc.sources.targets import DEFAULT_TARGET, TARGETS
from numaloc.sources.triton.options import CaptureOptions


@click.command("capture", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=Output(output_suffix),
    metavar="OUT.nloc",
    help="Where to write the trace.  [required]",
)
@click.option(
    "--target",
    default=DEFAULT_TARGET,
    show_default=True,
    metavar="|".join(TARGETS),
    help="The GPU to compile for.",
)
@click.option("--kernel", metavar="REGEX", help="Keep only kernels whose names match.")
@click.option(
    "--config",
    multiple=True,
    metavar="[KERNEL:]CHOICE",
    help="The autotune configuration: best (as simulated), its position, or values such as "
    "BLOCK_M=128,num_warps=8.",
)
@compute_option
@click.option("--interpret", is_flag=True, help="Run everything in Triton's interpreter (slow).")
@click.option(
    "--torch-ops", is_flag=True, help="Also record PyTorch's own operators, by models of them."
)
@html_option
@options.json_option
@script_arguments
def command(
    output: str | None,
    save_html: SaveHtml,
    as_json: bool,
    script: str,
    arguments: tuple[str, ...],
    **given: Any,
) -> None:
    """Trace the Triton kernels that a script launches, with no GPU.

    Whatever follows SCRIPT is passed to it.
    """
    if output is None:
        raise InputError("give -o OUT.nloc before the script; what follows it goes to the script")
    asked = replace(CaptureOptions.of(**given), only_saved=output_suffix(output) == ".nloc")
    with running_script(as_json) as alerts:
        trace, failure = capture_script(script, arguments, asked, alerts)
    trace = replace(trace, warnings=alerts.unsaid(trace.warnings))
    warn(save(trace, output))
    listing = list_dispatches(trace)
    save_html(listing)
    show(listing, as_json)
    if failure is not None:
        raise failure
