"""Options that several commands share. Most are named as the API's arguments are."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from numaloc.api.inputs import as_trace
from numaloc.cli.destinations import Output
from numaloc.errors import InputError, unknown_name
from numaloc.machines.default import DEFAULT_MACHINE
from numaloc.report.tables import table_suffix
from numaloc.support.units import parse_bytes
from numaloc.trace.model import Trace

if TYPE_CHECKING:
    from numaloc.api.result import Result

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
OpenTrace = Callable[..., Trace]


def _together(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda done, each: each(done), options[::-1], command)


def parse_pairs(
    pairs: Iterable[str], option: str = "--set", form: str = "KEY=VALUE"
) -> dict[str, str]:
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"{option} takes {form}, not {pair!r}")
        parsed[key.strip()] = value.strip()
    return parsed


def _limit_memory(context: click.Context, _: click.Parameter, size: str | None) -> None:
    if size is not None:
        from numaloc.cli.memory_limit import memory_limit

        context.with_resource(memory_limit(parse_bytes(size)))


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
threads_option = click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", help="Default: every core."
)
machine_option = click.option(
    "--machine",
    metavar="NAME|FILE",
    help="A preset (see `numaloc machines`) or a TOML file. Default: the preset of the trace's "
    f"target, or else {DEFAULT_MACHINE}.",
)
# So that one set of options can be given to every command that reads a trace.
unused_machine_option = click.option("--machine", hidden=True, expose_value=False)
memory_limit_option = click.option(
    "--memory-limit",
    metavar="SIZE",
    callback=_limit_memory,
    expose_value=False,
    help="Stop once resident memory passes this, such as 8GB.",
)

_set_option = click.option(
    "--set", "parameters", multiple=True, metavar="KEY=VALUE", help="A workload's parameter."
)
selection_options = _together(
    click.option("--dispatch", type=int, multiple=True, metavar="ID", help="Only this dispatch."),
    click.option("--kernel", metavar="REGEX", help="Only kernels whose names match."),
    click.option("--operands", metavar="FILE", help="A JSON list of the tensors."),
    click.option(
        "--width",
        multiple=True,
        metavar="[LINE[:COLUMN]=]BYTES",
        help="The access width of all sites, or of one.",
    ),
    click.option("--strict", is_flag=True, help="Make a damaged record an error."),
    threads_option,
    memory_limit_option,
)


def reading_options(command: Command) -> Command:
    """Passes the command `threads`, and `open_trace(source)`, which obeys these options."""

    @functools.wraps(command)
    def run(parameters: tuple[str, ...], **given: Any) -> None:
        reading = {name: given.pop(name) for name in ("dispatch", "kernel", "operands", "strict")}
        reading |= {"width": given.pop("width") or None, "threads": given["threads"]}
        open_trace = functools.partial(as_trace, parameters=parse_pairs(parameters), **reading)
        command(open_trace=open_trace, **given)

    return _set_option(selection_options(run))


policy_options = _together(
    click.option("--schedule", metavar="POLICY", help="Default: the machine's round-robin."),
    click.option(
        "--placement",
        multiple=True,
        metavar="[OPERAND=]POLICY",
        help="Default: the machine's interleave.",
    ),
    click.option("--plan", metavar="FILE", help="The schedule and placement that advise saved."),
    click.option(
        "--layout",
        multiple=True,
        metavar="OPERAND=LAYOUT",
        help="A longer row pitch, as in B=pad:256, or another order of axes, as in K=order:1,0,2.",
    ),
)


sampling_options = _together(
    click.option("--counts-only", is_flag=True, help="Count hits and bytes, with no timing."),
    click.option("--fast", is_flag=True, help="Skip steady stretches, and scale the rest."),
    click.option("--first", type=int, metavar="N", help="Simulate only the first N workgroups."),
)
compute_options = _together(
    click.option("--flops", type=float, help="For a log: the FLOPs of each dispatch."),
    click.option("--cycles-per-access", type=float, help="For a log: compute after each access."),
)
simulation_options = _together(
    sampling_options,
    click.option(
        "--no-ideal",
        "ideal",
        flag_value=False,
        default=True,
        help="Skip the ideal and unified runs.",
    ),
    compute_options,
)
chunk_options = _together(
    click.option(
        "--extent",
        type=click.Choice(["width", "stride"]),
        default="width",
        help="Close chunks with the lane's width, or as the study does with the intra-lane stride.",
    ),
    click.option(
        "--gap",
        "gap_bytes",
        default="0",
        metavar="SIZE",
        callback=lambda context, option, size: parse_bytes(size),
        help="Join chunks at most this far apart.",
    ),
)


def export_option(*tables: str) -> Decorator:
    """Passes the command `export(result)`. Names are checked before any work."""

    def check(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> Command:
        wanted = [parse_pairs([pair], "--export", "TABLE=FILE").popitem() for pair in pairs]
        for name, _path in wanted:
            if name not in tables:
                raise unknown_name("table", name, tables)

        def export(result: "Result") -> None:
            for name, path in wanted:
                result.table(name).save(path)

        return export

    return click.option(
        "--export",
        multiple=True,
        metavar="TABLE=FILE",
        type=Output(table_suffix, keyed=True),
        callback=check,
        help=f"Write a table ({', '.join(tables)}) to a .csv, .parquet or .arrow file.",
    )
