"""A whole model, or any trace of many launches: where its time and memory go."""

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from numaloc.api.inputs import Source, optional_machine, trace_and_machine
from numaloc.api.result import Result
from numaloc.cost.simulation.options import assumptions
from numaloc.cost.simulation.results import rough_warnings
from numaloc.cost.step.folding import FoldedSimulator
from numaloc.cost.step.live_bytes import Growth
from numaloc.cost.step.results import Checkpointing, StepCost, Timeline, checkpointing
from numaloc.errors import InputError, missing_extra
from numaloc.machines import Machine, MachineSpec, load_machine
from numaloc.machines.default import DEFAULT_MACHINE
from numaloc.report.blocks import Report
from numaloc.report.descriptions.step import describe_step
from numaloc.sharing.operands import with_operands
from numaloc.sources.torch.hugging_face.options import Phase, StepOptions, config_file, read_config
from numaloc.support.files import StrPath
from numaloc.support.units import plural
from numaloc.trace.instances import dispatches_of, instances_of
from numaloc.trace.model import Trace

_LEFT_OUT = (
    "Launches run back to back, from cold caches. The host's time to issue them, fusion by a "
    "compiler and communication are left out."
)


@dataclass(frozen=True)
class _Heading(Result):
    machine: str
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    step: StepOptions | None
    tokens_per_second: float | None
    checkpointing: Checkpointing | None


@dataclass(frozen=True)
class ModelResult(StepCost, _Heading):
    """`kernels` lose most time first. What only a configuration can tell is None for a trace."""

    _source: str = field(repr=False, compare=False)
    _timeline: Timeline = field(repr=False, compare=False)
    _machine: Machine = field(repr=False, compare=False)

    @cached_property
    def trace(self) -> Trace:
        """Every launch, for the other commands or to be saved."""
        dispatches = dispatches_of(self._timeline.instances)
        return Trace(dispatches, self._source, self.warnings, tuple(self._timeline.lifetimes))

    def _describe(self) -> Report:
        rates = self.step, self.tokens_per_second, self.checkpointing
        return describe_step(self, self._timeline, self._source, self._machine, *rates)


def model(
    source: Source | Mapping[str, Any],
    machine: MachineSpec | None = None,
    *,
    phase: Phase | None = None,
    tokens: int | None = None,
    batch: int = 1,
    checkpoint: bool = False,
    skew: float = 0,
    seed: int = 0,
    exact: bool = False,
    threads: int | None = None,
) -> ModelResult:
    """Simulate a step of a model, and rank its kernels by the time they lose to the chiplets.

    `source` is a Hugging Face configuration, as a file or a dict, or else any trace. For a
    configuration, `phase` is "decode" (the default), "prefill" or "train", and `tokens` (2,048) is
    the length of each of `batch` sequences. `checkpoint` recomputes each layer's activations.
    `seed` draws the tokens and their experts, whose shares go as 1 / rank ** `skew`.
    Repeated layers are simulated once and long kernels sampled, unless `exact` is set.
    """
    length = StepOptions.tokens if tokens is None else tokens
    options = StepOptions(phase or StepOptions.phase, length, batch, checkpoint, skew, seed)
    is_set = bool(phase or tokens) or options != StepOptions()
    if isinstance(source, Mapping) or config_file(source) or (is_set and _is_json(source)):
        assert not isinstance(source, Trace)
        chip = optional_machine(machine) or load_machine(DEFAULT_MACHINE)
        return _of_config(source, options, FoldedSimulator(chip, exact, threads))
    trace, chip = trace_and_machine(source, machine, threads)
    if is_set:
        raise InputError(
            f"{trace.source} is a trace, whose sizes are fixed; --phase, --tokens, --batch, "
            "--checkpoint, --skew and --seed are for a model's config.json"
        )
    if not trace.dispatches:
        raise InputError(f"{trace.source} has no dispatch")
    simulator = FoldedSimulator(chip, exact, threads)
    instances = instances_of(with_operands(trace, threads).dispatches)
    timeline = Timeline(instances, simulator.run(instances), trace.lifetimes)
    return _result(timeline, simulator, trace.source, trace.warnings)


def _is_json(source: Source) -> bool:
    return not isinstance(source, Trace) and os.fspath(source).lower().endswith(".json")


def _result(
    timeline: Timeline, simulator: FoldedSimulator, source: str, warnings: tuple[str, ...]
) -> ModelResult:
    machine, launches = simulator.machine, len(timeline.instances)
    patterns = dict.fromkeys(each.pattern.dispatch for each in timeline.instances)
    notes = [*assumptions(Trace(tuple(patterns)), machine, simulator.options), _LEFT_OUT]
    if simulator.simulated_launches < launches:
        notes.append(
            f"{simulator.simulated_launches:,} of the {plural(launches, 'launch')} were simulated. "
            "Each of the rest does the same work as one of those, on inputs as recently used."
        )
    return ModelResult(
        machine=machine.name,
        warnings=warnings + rough_warnings(timeline.runs, "with --exact"),
        assumptions=tuple(notes),
        step=None,
        tokens_per_second=None,
        checkpointing=None,
        **vars(timeline.cost(machine)),
        _source=source,
        _timeline=timeline,
        _machine=machine,
    )


def _of_config(
    source: StrPath | Mapping[str, Any], options: StepOptions, simulator: FoldedSimulator
) -> ModelResult:
    config, machine = read_config(source), simulator.machine
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise missing_extra("model", "building a model from its configuration")
    from numaloc.sources.torch.hugging_face.step import trace_step
    from numaloc.sources.torch.modelled import OperatorModels

    models = OperatorModels(machine)
    step = trace_step(config, options, machine, models)
    timeline = Timeline(step.instances, simulator.run(step.instances), step.lifetimes)
    name = config["model_type"] if isinstance(source, Mapping) else os.fspath(source)
    result = _result(timeline, simulator, name, step.warnings)
    is_decode, room_bytes = options.phase == "decode", machine.memory.size_bytes
    growth = Growth(timeline.live, options.batch, options.tokens, is_decode, step.token_bytes)
    memory = replace(
        result.memory,
        largest_batch=growth.largest_batch(room_bytes),
        largest_tokens=growth.largest_tokens(room_bytes),
    )
    trade = None
    if options.checkpoint:
        plain = trace_step(config, replace(options, checkpoint=False), machine, models)
        stored = Timeline(plain.instances, simulator.run(plain.instances), plain.lifetimes)
        trade = checkpointing(result, stored, machine)
    rate = options.new_tokens / result.total.seconds if result.total.seconds else None
    return replace(result, step=options, tokens_per_second=rate, checkpointing=trade, memory=memory)
