import sys
from typing import Any

import click

from numaloc.advice.emit import is_only_a_remap
from numaloc.api.advise import Advice, advise
from numaloc.api.inputs import optional_machine
from numaloc.cli import options
from numaloc.cli.destinations import replacing_only
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import print_text, show, warn
from numaloc.policies import plan_file
from numaloc.policies.placements.replicate import DEFAULT_BUDGET
from numaloc.support.files import write_atomically


@click.command("advise")
@click.argument("source")
@options.machine_option
@options.reading_options
@click.option(
    "--replicate-budget",
    default=f"{DEFAULT_BUDGET:.0%}",
    show_default=True,
    metavar="SHARE",
    help="The most that copies may add to the footprint.",
)
@click.option(
    "--page-size",
    "page_bytes",
    metavar="SIZE",
    help="What the full plan places. Default: the machine's interleave.",
)
@options.policy_options
@options.sampling_options
@options.compute_options
@click.option(
    "--code",
    "language",
    type=click.Choice(["triton", "hip", "python"], case_sensitive=False),
    default="triton",
    show_default=True,
    help="The language in which the remap is shown and saved.",
)
@click.option(
    "--save-remap",
    type=replacing_only("remap", is_only_a_remap),
    metavar="FILE",
    help="Write the remap that saves the most.",
)
@click.option(
    "--save-plan",
    type=replacing_only("plan", plan_file.recognises),
    metavar="FILE",
    help="Write the full plan, for --plan.",
)
@html_option
@options.json_option
def command(
    source: str,
    machine: str | None,
    open_trace: options.OpenTrace,
    language: str,
    save_remap: str | None,
    save_plan: str | None,
    save_html: SaveHtml,
    as_json: bool,
    **arguments: Any,
) -> None:
    """What to change: a remap as code, and a plan for schedule and placement."""
    model = optional_machine(machine)
    result = advise(open_trace(source), model, **arguments)
    # Shown first, so that a file that cannot be written does not cost the search.
    if as_json:
        show(result, as_json)
    else:
        warn(result.warnings)
        print_text(result._text(result._describe(language), sys.stdout))
    save_html(result)
    if save_plan:
        result.save_plan(save_plan)
    if save_remap and result.dispatches:
        with write_atomically(save_remap) as stream:
            stream.write(_best_code(result, language).encode())


def _best_code(result: Advice, language: str) -> str:
    def gain(index: int) -> tuple[bool, int, int]:
        advice = result.dispatches[index]
        before, after = advice.baseline.simulation, advice.remap.simulation
        cycles = (before.cycles or 0) - (after.cycles or 0)
        return advice.remap.helps, cycles, before.remote_bytes - after.remote_bytes

    best = result.dispatches[max(range(len(result.dispatches)), key=gain)]
    return str(getattr(best.remap, language))
