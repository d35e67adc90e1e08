"""Ranks every configuration of an autotuned launch, each compiled to the end and simulated."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from numaloc.advice.configs.failures import Failures
from numaloc.advice.configs.reasons import Contender, why_slower
from numaloc.advice.configs.results import RankedConfig, RankedLaunch
from numaloc.advice.configs.timing import Care, time_part, trace_part
from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.sources.targets import Target
from numaloc.sources.torch.device import Device
from numaloc.sources.triton.candidates import Candidate, compiled_candidate, rehearsing
from numaloc.sources.triton.flow import DOTS
from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, Variant
from numaloc.sources.triton.tuning import as_source, plain, settings_of
from numaloc.support.progress import observer, run_all, thread_count
from numaloc.support.side_by_side import run_side_by_side
from numaloc.trace.model import Selection

# Traces are held only for this many configurations a thread, or for the close calls.
_BATCH = 4
# Within this factor of the fastest, a skip's error could decide who wins.
_CLOSE_CALL = 1.1


class Ranker:
    """Ranks the launches of the `wanted` kernels, and keeps each ranking in `launches`."""

    def __init__(
        self,
        machine: Machine,
        target: Target,
        wanted: Selection,
        exact: bool = False,
        threads: int | None = None,
    ) -> None:
        self._machine, self._target = machine, target
        self._first_care = Care.EXACT if exact else Care.FIRST_LOOK
        self._wanted, self._threads = wanted, thread_count(threads)
        self.launches: list[RankedLaunch] = []

    def __call__(
        self, launch: AutotunedLaunch, allowed: Sequence[int], warn: Callable[[str], None]
    ) -> list[int]:
        """Of the `allowed` positions in the launch's configurations, those that may run, fastest
        first."""
        if not self._wanted.wants(0, launch.kernel):
            return list(allowed)
        failures, batch = Failures(), _BATCH * self._threads
        timed: dict[int, Contender] = {}
        candidates: dict[int, Candidate] = {}
        with rehearsing(self._target) as device:
            for done in range(0, len(allowed), batch):
                with _showing(f"tuning {launch.kernel}", done, len(allowed)):
                    compiled = self._compile(launch, allowed[done : done + batch], device, failures)
                    timed |= self._time(compiled, self._first_care, "simulating", failures)
                candidates |= compiled
            # If the fastest turns out slower, others become close calls.
            while close := {at: candidates[at] for at in _close_calls(timed)}:
                timed = {at: each for at, each in timed.items() if at not in close}
                timed |= self._time(close, Care.CLOSE_CALL, "confirming", failures)
        if failures.unjudged:
            warn(failures.describe(launch))
        timed = dict(sorted(timed.items(), key=lambda each: (each[1].timing.seconds, each[0])))
        self.launches.append(self._record(launch, timed, failures))
        if failures.unusable and not (timed or failures.unjudged):
            first = min(failures.unusable)
            raise InputError(
                f"none of {launch.kernel}'s configurations can run on {self._machine.name}; "
                f"configuration {first} {failures.unusable[first]}"
            )
        return [*timed, *sorted(failures.unjudged)]

    def _compile(
        self, launch: AutotunedLaunch, positions: Sequence[int], device: Device, failures: Failures
    ) -> dict[int, Candidate]:
        configs = {at: launch.configs[at] for at in positions}
        variants = failures.each(configs, partial(Variant, launch, target=self._target))

        def compile_one(at: int, _: object) -> object:
            return failures.attempt(at, variants[at].compile)

        kernels = run_all(compile_one, variants, label="compiling", threads=self._threads)
        return failures.each(
            {at: (variants[at], each) for at, each in zip(variants, kernels, strict=True) if each},
            lambda pair: compiled_candidate(*pair, device),
        )

    def _time(
        self, candidates: Mapping[int, Candidate], care: Care, label: str, failures: Failures
    ) -> dict[int, Contender]:
        """Tracing touches the script's tensors, so it alone keeps to one thread."""
        machine, exact = self._machine, care is Care.EXACT
        parts = failures.each(candidates, partial(trace_part, machine=machine, exact=exact))
        timings = run_side_by_side(
            lambda part, share: time_part(part, machine, care, share),
            list(parts.values()),
            label=label,
            threads=self._threads,
        )
        codes = [candidates[at].code for at in parts]
        return {
            at: Contender(timing, code.resources, any(op.name in DOTS for op in code.flow.ops))
            for at, timing, code in zip(parts, timings, codes, strict=True)
        }

    def _record(
        self, launch: AutotunedLaunch, timed: Mapping[int, Contender], failures: Failures
    ) -> RankedLaunch:
        values = [
            {name: plain(value) for name, value in settings_of(each).items()}
            for each in launch.configs
        ]
        reasons = {at: f"could not be judged: {why}" for at, why in failures.unjudged.items()}
        for at in range(len(values)):
            if at not in timed and at not in reasons:
                reasons[at] = failures.unusable.get(at, "the script's own pruning drops it")
        rows = [
            *self._timed_rows(timed, values),
            *(RankedConfig(values[at], at, reason=reason) for at, reason in reasons.items()),
        ]
        return RankedLaunch(
            launch.kernel,
            {name: plain(value) for name, value in launch.key.items()},
            launch.dtypes,
            any(each.multiplies_matrices for each in timed.values()),
            as_source(launch.configs[rows[0].position]) if timed else None,
            tuple(rows),
        )

    def _timed_rows(
        self, timed: Mapping[int, Contender], values: Sequence[Mapping[str, object]]
    ) -> Iterator[RankedConfig]:
        machine, contenders = self._machine, list(timed.values())
        flops = min((each.timing.flops for each in contenders), default=0)
        moved = min((each.timing.moved_bytes["memory"] for each in contenders), default=0)
        for at, contender in timed.items():
            timing, needs, _ = contender
            wins = contender is contenders[0]
            wave_slots = machine.cu.simds * machine.cu.waves_per_simd
            yield RankedConfig(
                values[at],
                at,
                timing.seconds,
                None if wins else why_slower(contender, contenders[0], machine),
                flops_per_second=flops / timing.seconds if flops else None,
                bytes_per_second=moved / timing.seconds,
                workgroups=timing.workgroups,
                workgroups_per_cu=timing.workgroups_per_cu,
                occupancy=min(timing.workgroups_per_cu * needs.waves / wave_slots, 1),
                registers_per_lane=needs.registers_per_lane,
                lds_bytes=needs.lds_bytes,
                spill_bytes_per_lane=needs.spill_bytes_per_lane,
                l2_hit_rate=timing.l2_hit_rate,
                sampled=timing.sampled,
                rough=timing.rough,
            )


def _close_calls(timed: Mapping[int, Contender]) -> list[int]:
    limit = _CLOSE_CALL * min((each.timing.seconds for each in timed.values()), default=0)
    return [at for at, x in timed.items() if x.timing.is_provisional and x.timing.seconds < limit]


@contextmanager
def _showing(label: str, done: int, total: int) -> Iterator[None]:
    """The steps inside report their own progress, which is shown as that of the whole."""
    show = observer.get()
    token = observer.set(lambda status: show((label, done, total)))
    try:
        yield
    finally:
        observer.reset(token)
        show(None)
