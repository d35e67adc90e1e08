import re
import sys
from typing import Any

import click

from numaloc.api.check_remap import check_remap
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import CHECK_FAILED, show
from numaloc.errors import InputError


@click.command("check-remap")
@click.argument("function", metavar="FILE.py:FUNCTION")
@click.option("--workgroups", metavar="N|A-B", help="A grid size, or a range.")
@click.option("--dies", type=int, metavar="N", help="The function's third argument, if it has one.")
@click.option(
    "--arg",
    "pairs",
    multiple=True,
    metavar="NAME=VALUE",
    help="A further argument: an integer, true, false, or `workgroups` for the grid size.",
)
@click.option("--extents", metavar="AxB", help="The grid that a tuple of results must cover.")
@html_option
@options.json_option
def command(
    function: str,
    workgroups: str | None,
    dies: int | None,
    pairs: tuple[str, ...],
    extents: str | None,
    save_html: SaveHtml,
    as_json: bool,
) -> None:
    """Prove f(pid, num_workgroups) one-to-one, or show where it is not (exit 1)."""
    given = options.parse_pairs(pairs, "--arg", "NAME=VALUE")
    result = check_remap(
        function,
        None if workgroups is None else _parse_sizes(workgroups),
        dies=dies,
        args={name: _parse_value(text) for name, text in given.items()},
        extents=None if extents is None else _parse_extents(extents),
    )
    save_html(result)
    show(result, as_json)
    if not result.one_to_one:
        sys.exit(CHECK_FAILED)


def _parse_sizes(text: str) -> range:
    match = re.fullmatch(r"\s*(\d{1,18})\s*(?:(?:-|\.\.|:)\s*(\d{1,18})\s*)?", text)
    if match is None:
        raise InputError(
            f"--workgroups takes a size or a range, such as 300 or 1-1024, not {text!r}"
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _parse_extents(text: str) -> list[int]:
    if not re.fullmatch(r"\s*\d{1,9}\s*([xX*,\N{MULTIPLICATION SIGN}]\s*\d{1,9}\s*)*", text):
        raise InputError(f"--extents takes sizes such as 6x5 or 4x3x2, not {text!r}")
    return list(map(int, re.findall(r"\d+", text)))


def _parse_value(text: str) -> Any:
    if re.fullmatch(r"[-+]?\d{1,18}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)
