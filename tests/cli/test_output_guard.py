"""Every command's outputs against every one of its inputs. New ones join by themselves."""

import itertools
import os
import re
from pathlib import Path

import click
import pytest

from numaloc.cli import cli
from numaloc.cli.destinations import Output, guard_outputs
from numaloc.errors import InputError
from tests.cli.test_commands import run
from tests.sources.logs.nvidia_samples import memory, one_warp
from tests.sources.logs.omniprobe_samples import BASE, json_line, record

CONTEXT = click.Context(cli)
COMMANDS = {name: cli.get_command(CONTEXT, name) for name in cli.list_commands(CONTEXT)}
LOG = json_line(record([BASE]))
# The ways in which a value names a file.
FORMS = ["{}", "key={}", "key=first,{}", "{}:f", "workload:{}:f", "pin + A={}:f"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outputs_of(command):
    return [each for each in command.params if isinstance(each.type, Output)]


def inputs_of(command):
    closed = Output, click.Choice, click.types.IntParamType, click.types.FloatParamType
    takes_text = (each for each in command.params if not getattr(each, "is_flag", False))
    return [each for each in takes_text if not isinstance(each.type, closed)]


def naming(output, name):
    return name if output.type.file_in(name) else f"table={name}"


def command_line(command, *pairs):
    options = [
        word
        for each, value in pairs
        if isinstance(each, click.Option)
        for word in (each.opts[0], value)
    ]
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    return options + [dict(pairs).get(each, "unused") for each in arguments]


@pytest.mark.parametrize("name", COMMANDS)
def test_whatever_writes_a_file_has_the_type_of_an_output(name):
    for each in COMMANDS[name].params:
        is_named_so = re.fullmatch(r"out(put)?|export|save_\w+", each.name) or "-o" in each.opts
        says_so = re.match(
            r"(Also |Where to )?(write|save) ", getattr(each, "help", "") or "", re.I
        )
        assert isinstance(each.type, Output) or not (is_named_so or says_so), each.name


@pytest.mark.parametrize("name", [name for name in COMMANDS if outputs_of(COMMANDS[name])])
def test_no_output_replaces_an_input(name):
    command = COMMANDS[name]
    Path("in.py").write_text("precious")
    Path("soft.csv").symlink_to("in.py")
    Path("hard.nloc").hardlink_to("in.py")
    Path("here").symlink_to(".")
    Path("other.csv").write_text("an earlier output")
    aliases = "in.py", os.path.realpath("in.py"), "soft.csv", "hard.nloc", "here/in.py"
    for output, given in itertools.product(outputs_of(command), inputs_of(command)):

        def line(form, alias, output=output, given=given):
            value = form.format("in.py")
            return command_line(command, (given, value), (output, naming(output, alias)))

        for form, alias in itertools.product(FORMS, aliases):
            with pytest.raises(InputError, match="would be lost"):
                guard_outputs(command, line(form, alias))
        guard_outputs(command, line("{}", "other.csv"))
        assert "would be lost" in run(name, *line("{}", "soft.csv"), exit_code=2).stderr
    assert Path("in.py").read_text() == "precious"


@pytest.mark.parametrize("name", COMMANDS)
def test_no_two_outputs_are_one_file(name):
    command = COMMANDS[name]
    Path("link.csv").symlink_to("new.csv")
    repeated = [(each, each) for each in outputs_of(command) if each.multiple]
    for first, second in [*itertools.combinations(outputs_of(command), 2), *repeated]:
        for alias in ("new.csv", "./new.csv", "link.csv"):
            pairs = (first, naming(first, "new.csv")), (second, naming(second, alias))
            assert "both write" in run(name, *command_line(command, *pairs), exit_code=2).stderr
    assert not Path("new.csv").exists()


def test_a_folder_keeps_its_logs_and_takes_reports():
    Path("logs").mkdir()
    Path("logs/a.jsonl").write_text(LOG)
    assert "part of the source" in run("convert", "logs", "logs/a.jsonl", exit_code=2).stderr
    assert Path("logs/a.jsonl").read_text() == LOG
    for _ in range(2):
        run("analyze", "logs", "--no-simulate", "--export", "operands=logs/table.csv")


@pytest.mark.parametrize(
    ("victim", "arguments"),
    [
        ("traces/kernel-1.traceg", ["."]),
        ("traces/kernel-1.traceg", ["traces/kernelslist.g"]),
        ("base.toml", ["workload:gemm", "--machine", "mine.toml"]),
    ],
)
def test_files_that_an_input_leads_to(victim, arguments):
    Path("traces").mkdir()
    Path("traces/kernelslist.g").write_text("kernel-1.traceg\n")
    Path("traces/kernel-1.traceg").write_text(one_warp(memory("LDG.E")))
    Path("mine.toml").write_text('extends = "base.toml"')
    Path("base.toml").write_text('extends = "mine.toml"')
    Path("out.html").symlink_to(victim)
    assert "would be lost" in run("analyze", *arguments, "--html", "out.html", exit_code=2).stderr


@pytest.mark.parametrize(("stream", "source"), [("stdin", "-"), ("stdout", "other.jsonl")])
def test_redirected_streams(monkeypatch, stream, source):
    with Path("c.jsonl").open("w+") as file, monkeypatch.context() as patch:
        patch.setattr(f"sys.{stream}", file)
        with pytest.raises(InputError, match="standard"):
            guard_outputs(COMMANDS["convert"], [source, "c.jsonl"])


def test_a_plan_may_be_called_after_a_setting_but_not_replace_the_one_in_use():
    Path("h100").touch()
    for setting in (["--machine", "h100"], ["--kernel", "h100"], ["--set", "routing=h100"]):
        guard_outputs(COMMANDS["advise"], ["a.nloc", *setting, "--save-plan", "h100"])
    guard_outputs(COMMANDS["advise"], ["a.nloc", "--save-plan", os.devnull, "--html", os.devnull])
    for name in ("mine", "h100"):
        Path(name).touch()
        with pytest.raises(InputError, match="read for --plan"):
            guard_outputs(COMMANDS["advise"], ["a.nloc", "--plan", name, "--save-plan", name])
