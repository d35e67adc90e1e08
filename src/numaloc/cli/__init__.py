"""The command line. A command is a module with a `command`, and an entry here."""

import importlib

import click

from numaloc import __version__
from numaloc.cli.destinations import guard_outputs
from numaloc.cli.output import exiting_cleanly
from numaloc.errors import unknown_name

_COMMANDS = {
    "analyze": "analyze",
    "advise": "advise",
    "compare": "compare",
    "check-remap": "check_remap",
    "simulate": "simulate",
    "model": "model",
    "inspect": "inspect",
    "list": "listing",
    "capture": "capture",
    "tune": "tune",
    "convert": "convert",
    "sweep": "sweep",
    "study": "study",
    "workloads": "workloads",
    "machines": "machines",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            raise click.UsageError(str(unknown_name("command", cmd_name, _COMMANDS)), ctx)
        command: click.Command = importlib.import_module(
            f"{__name__}.{_COMMANDS[cmd_name]}"
        ).command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with exiting_cleanly():
            return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            guard_outputs(command, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> None:
        with exiting_cleanly():
            super().invoke(ctx)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="numaloc")
def cli() -> None:
    """Who shares which bytes on a multi-die GPU, what that costs, and what to change.

    SOURCE is a trace file, a folder, - for standard input, or workload:NAME.
    """
