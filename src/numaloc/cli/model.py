from typing import Any, get_args

import click

from numaloc.api.model import model
from numaloc.cli import options
from numaloc.cli.destinations import Output
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show, warn
from numaloc.sources.logs.save import output_suffix, save
from numaloc.sources.torch.hugging_face.options import Phase, StepOptions


@click.command("model")
@click.argument("source", metavar="CONFIG.json|SOURCE")
@click.option("--phase", type=click.Choice(get_args(Phase)), help="Default: decode.")
@click.option(
    "--tokens",
    type=int,
    metavar="N",
    help=f"Of each sequence; for decode, the context. Default: {StepOptions.tokens}.",
)
@click.option("--batch", type=int, default=1, metavar="N", help="Sequences. Default: 1.")
@click.option("--checkpoint", is_flag=True, help="Recompute each layer, and show the trade.")
@click.option(
    "--skew", type=float, default=0, help="Experts' shares go as 1 / rank ** SKEW. Default: 0."
)
@click.option("--seed", type=int, default=0, help="Of the tokens and their experts.")
@options.machine_option
@click.option("--exact", is_flag=True, help="Simulate every launch whole (slow).")
@options.threads_option
@options.memory_limit_option
@click.option(
    "-o", "--output", type=Output(output_suffix), metavar="OUT.nloc", help="Also save the trace."
)
@html_option
@options.json_option
def command(output: str | None, save_html: SaveHtml, as_json: bool, **arguments: Any) -> None:
    """A whole model: where its time and memory go.

    Give a Hugging Face configuration, or any trace of many launches.
    """
    result = model(**arguments)
    if output is not None:
        warn(save(result.trace, output))
    save_html(result)
    show(result, as_json)
