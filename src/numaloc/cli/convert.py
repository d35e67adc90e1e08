from pathlib import Path

import click

from numaloc.cli import options
from numaloc.cli.destinations import Output
from numaloc.cli.output import print_json, print_text, warn
from numaloc.sources.logs.save import output_suffix, save
from numaloc.support.records import SCHEMA
from numaloc.support.units import format_bytes, plural, printable


@click.command("convert")
@click.argument("source")
@click.argument("out", type=Output(output_suffix))
@options.unused_machine_option
@options.reading_options
@options.json_option
def command(
    source: str, out: str, open_trace: options.OpenTrace, threads: int | None, as_json: bool
) -> None:
    """Write a trace as .nloc (native) or .jsonl (Omniprobe's form)."""
    trace = open_trace(source)
    warnings = (*trace.warnings, *save(trace, out, threads=threads))
    warn(warnings)
    dispatches = len(trace.dispatches)
    records = sum(dispatch.records for dispatch in trace.dispatches)
    size_bytes = Path(out).stat().st_size
    if as_json:
        counts = {"dispatches": dispatches, "records": records, "size_bytes": size_bytes}
        print_json({"schema": SCHEMA, "path": printable(out), **counts, "warnings": warnings})
    else:
        print_text(
            f"Wrote {printable(out)}: {plural(dispatches, 'dispatch')}, "
            f"{plural(records, 'record')}, {format_bytes(size_bytes)}"
        )
