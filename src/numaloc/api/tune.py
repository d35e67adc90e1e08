"""Every configuration of a script's autotuned kernels, ranked."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from numaloc.advice.configs.results import RankedLaunch
from numaloc.api.capture import check_script
from numaloc.api.result import Result
from numaloc.cost.simulation.options import provenance
from numaloc.errors import InputError, NumalocError
from numaloc.machines import Machine, MachineSpec, load_machine
from numaloc.machines.default import PRESET_OF_TARGET
from numaloc.report.blocks import Report
from numaloc.report.descriptions.tuning import describe_tuning
from numaloc.sources.targets import DEFAULT_TARGET, find_target, target_on
from numaloc.sources.triton.options import BEST, CaptureOptions
from numaloc.sources.triton.requirements import check_requirements
from numaloc.support.files import StrPath
from numaloc.trace.model import Selection

_NOTHING = Selection(ids=frozenset())


@dataclass(frozen=True)
class Tuning(Result):
    """`launches` are in the order in which the script first made them."""

    machine: str
    target: str
    warnings: tuple[str, ...]
    assumptions: tuple[str, ...]
    launches: tuple[RankedLaunch, ...]
    _source: str = field(repr=False, compare=False)

    def _describe(self) -> Report:
        return describe_tuning(self.launches, self._source, self.machine, self.target)


def tune(
    script: StrPath | Callable[..., object],
    arguments: Sequence[object] = (),
    *,
    machine: MachineSpec | None = None,
    target: str | None = None,
    kernel: str | None = None,
    exact: bool = False,
    compute: str | Sequence[str] = (),
    threads: int | None = None,
) -> Tuning:
    """Rank the configurations of each autotuned launch that a script or a function makes.

    `machine` is by default the preset of `target`, and `target` that of the machine. `kernel` is a
    regular expression for the kernels to rank. With `exact`, all of each launch is simulated.
    `compute` is as for `capture`. If a script fails after a launch was ranked, a warning says so.
    """
    tuning, failure = tune_script(
        script,
        arguments,
        lambda text: warnings.warn(text, RuntimeWarning, stacklevel=1),
        machine,
        target,
        kernel,
        exact,
        compute,
        threads,
    )
    if isinstance(failure, KeyboardInterrupt):
        raise failure
    return tuning


def tune_script(
    script: StrPath | Callable[..., object],
    arguments: Sequence[object],
    alert: Callable[[str], None],
    machine: MachineSpec | None,
    target: str | None,
    kernel: str | None,
    exact: bool,
    compute: str | Sequence[str],
    threads: int | None,
) -> tuple[Tuning, NumalocError | KeyboardInterrupt | None]:
    """Also gives what ended the script early. `alert` is as for `capture_script`."""
    if isinstance(arguments, str):
        raise InputError(f"arguments is a list; to name a machine, write machine={arguments!r}")
    chip = find_target(target or DEFAULT_TARGET)
    model = load_machine(PRESET_OF_TARGET[chip.name] if machine is None else machine)
    chip = target_on(model, target)
    name = getattr(script, "__name__", "function") if callable(script) else os.fspath(script)
    if not callable(script):
        check_script(name)
    options = CaptureOptions.of(chip.name, kernel, BEST, compute, interpret=False)
    check_requirements()
    from numaloc.advice.configs.ranking import Ranker
    from numaloc.sources.triton.script import describe_failure, run_script
    from numaloc.sources.triton.session import Session

    ranker = Ranker(model, chip, options.recorded, exact, threads)
    session = Session(replace(options, target=chip, recorded=_NOTHING), alert, ranker)
    failure = None
    if callable(script):
        with session.running():
            script(*arguments)
    else:
        failure = run_script(session, name, list(map(str, arguments)))
    if not ranker.launches:
        raise failure or _nothing_to_rank(name, kernel, session.autotuned, tuple(session.launched))
    notes = session.warnings
    if failure:
        cause = describe_failure(failure)
        notes += (f"only the launches before {name} stopped are ranked: {cause}",)
    launches = tuple(ranker.launches)
    return Tuning(
        model.name, chip.name, notes, _assumptions(model, launches), launches, name
    ), failure


def _assumptions(machine: Machine, launches: Sequence[RankedLaunch]) -> tuple[str, ...]:
    notes = [provenance(machine), "Each launch starts with empty caches, as in Triton's benchmark."]
    if any((config.sampled or 1) < 1 for each in launches for config in each.configs):
        notes.append("Some times were scaled up from a part of the launch; --exact simulates all.")
    return tuple(notes)


def _nothing_to_rank(
    name: str, kernel: str | None, autotuned: Sequence[str], launched: Sequence[str]
) -> InputError:
    if autotuned:
        listed = ", ".join(autotuned)
        return InputError(f"no autotuned kernel of {name} matches {kernel!r}; it has {listed}")
    if launched:
        return InputError(
            f"{name} launched {', '.join(launched)}, but nothing with @triton.autotune, so there "
            "are no configurations to rank"
        )
    return InputError(f"{name} launched no Triton kernel; if it only defines kernels, add a call")
