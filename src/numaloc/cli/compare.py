import functools
from typing import Any

import click
from click.core import ParameterSource

from numaloc.api.analyze import Analysis, analyze
from numaloc.api.compare import compare
from numaloc.api.inputs import optional_machine
from numaloc.api.model import ModelResult, model
from numaloc.cli import options
from numaloc.cli.html_option import SaveHtml, html_option
from numaloc.cli.output import show
from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.sources.torch.hugging_face.options import StepOptions, config_file
from numaloc.sources.workloads.parameters import bind

# The options that a side can have of its own, with their metavars.
_OWN = {
    "set": "KEY=VALUE",
    "machine": "NAME|FILE",
    "schedule": "POLICY",
    "placement": "[OPERAND=]POLICY",
    "plan": "FILE",
    "layout": "OPERAND=LAYOUT",
    "dispatch": "ID",
    "kernel": "REGEX",
    "operands": "FILE",
}
_REPEATED = ("set", "placement", "layout", "dispatch")
_READING = ("set", "dispatch", "kernel", "operands")
_FOR_MODELS = {"a", "b", "parameters", "set_a", "set_b", "machine", "machine_a", "machine_b"}
_FOR_MODELS |= {"threads", "memory_limit", "fast", "save_html", "as_json"}

Settings = dict[str, Any]


def _side_options(command: options.Command) -> options.Command:
    """Passes the command `sides`: for A and for B, the options that were given for it alone."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        sides = [{name: given.pop(f"{name}_{side}") for name in _OWN} for side in "ab"]
        command(
            sides=[{k: v for k, v in each.items() if v not in (None, ())} for each in sides],
            **given,
        )

    decorated: options.Command = run
    for name, metavar in reversed(_OWN.items()):
        for side in "ba":
            decorated = click.option(
                f"--{name}-{side}",
                type=int if name == "dispatch" else str,
                multiple=name in _REPEATED,
                metavar=metavar,
                help=f"--{name} for {side.upper()} alone.",
            )(decorated)
    return decorated


@click.command("compare")
@click.argument("a")
@click.argument("b", required=False)
@options.machine_option
@options.reading_options
@options.policy_options
@options.simulation_options
@html_option
@options.json_option
@_side_options
def command(
    a: str,
    b: str | None,
    sides: list[Settings],
    machine: str | None,
    open_trace: options.OpenTrace,
    save_html: SaveHtml,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Two runs side by side, level by level.

    A and B are sources. Options that end in -a or -b apply to that side alone, and with them B may
    be left out, to compare one source under two settings. A model's config.json is a source too;
    give the options of `numaloc model` with --set, as in --set-b batch=8.
    """
    if b is None and not any(sides):
        raise InputError(
            "compare needs a second source, or a setting for one side such as --machine-b h100"
        )
    sources = (a, b or a)
    if sources == ("-", "-") and _reading(sides[0]) != _reading(sides[1]):
        raise InputError("standard input can be read only once; save it to a file first")
    machines = [optional_machine(own.get("machine", machine)) for own in sides]
    first, second = _results(sources, sides, machines, open_trace, arguments)
    # The report names each side's machine, which is not enough for two files of one name.
    hidden = ("machine",) if first.machine != second.machine else ()
    labels = (_label(sources[0], sides[0], hidden), _label(sources[1], sides[1], hidden))
    result = compare(first, second, labels=labels)
    save_html(result)
    show(result, as_json)


def _results(
    sources: tuple[str, str],
    sides: list[Settings],
    machines: list[Machine | None],
    open_trace: options.OpenTrace,
    arguments: Settings,
) -> list[Analysis] | list[ModelResult]:
    """Whole models are simulated as `numaloc model` does, unless an option asks for more."""
    context = click.get_current_context()
    others = [
        each.opts[0]
        for each in context.command.params
        if each.name not in _FOR_MODELS
        and context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE
    ]
    threads = arguments["threads"]
    if any(map(config_file, sources)):
        if others:
            raise InputError(f"{others[0]} needs a trace; save one with `numaloc model -o`")
        pairs = (
            options.parse_pairs([*context.params["parameters"], *s.get("set", ())]) for s in sides
        )
        settings: list[Settings] = [bind("model", StepOptions, each) for each in pairs]
        return [
            model(source, machine, threads=threads, **own)
            for source, machine, own in zip(sources, machines, settings, strict=True)
        ]
    readings = [_reading(own) for own in sides]
    traces = [open_trace(sources[0], **readings[0])]
    is_same = sources[0] == sources[1] and readings[0] == readings[1]
    traces.append(traces[0] if is_same else open_trace(sources[1], **readings[1]))
    is_divided = any(each and each.devices > 1 for each in machines)
    if all(each.lifetimes for each in traces) and not (others or is_divided):
        return [model(*each, threads=threads) for each in zip(traces, machines, strict=True)]
    return [
        analyze(trace, machine, **arguments | _policies(own, arguments))
        for trace, machine, own in zip(traces, machines, sides, strict=True)
    ]


def _reading(own: Settings) -> Settings:
    reading = {name: own[name] for name in _READING if name in own}
    if "set" in reading:
        common = click.get_current_context().params["parameters"]
        reading["parameters"] = options.parse_pairs([*common, *reading.pop("set")])
    return reading


def _policies(own: Settings, common: Settings) -> Settings:
    """A side's plan replaces the common policies. Its placements and layouts add to them."""
    base: Settings = {"schedule": None, "placement": ()} if "plan" in own else common
    return {
        "plan": own.get("plan", common["plan"]),
        "schedule": own.get("schedule", base["schedule"]),
        "placement": [*base["placement"], *own.get("placement", ())],
        "layout": [*common["layout"], *own.get("layout", ())],
    }


def _label(source: str, own: Settings, hidden: tuple[str, ...]) -> str:
    settings = [
        value if name == "set" else f"{name} {value}"
        for name, given in own.items()
        if name not in hidden
        for value in (given if name in _REPEATED else [given])
    ]
    return ", ".join([source, *settings])
