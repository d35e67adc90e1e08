"""One setting, simulated on each draw of pages and jitter. See cost/noise.py."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from numaloc.advice.trials import Trial, Trials
from numaloc.cost.noise import SEEDS, Setting
from numaloc.policies.plan import Schedule


class Ensemble:
    """A search runs on the `first` draw, and its winner is confirmed on all."""

    def __init__(self, setting: Setting, threads: int | None, counts: Sequence[int] = ()) -> None:
        self.setting, self.threads = setting, threads
        # With no timing there is no jitter, and the pages hardly move the counts.
        seeds = SEEDS[:1] if setting.options.counts_only else SEEDS
        self.draws = [Trials(setting.drawn(seed, threads), threads, counts) for seed in seeds]
        self.first = self.draws[0]

    @property
    def runs(self) -> int:
        return sum(each.runs for each in self.draws)

    @cached_property
    def baselines(self) -> list[Trial]:
        return [each.baseline for each in self.draws]

    def run(self, schedules: tuple[Schedule, ...]) -> list[Trial]:
        """By draw, with its pages left where they are."""
        return [d.run([replace(d.setting.plan, schedules=schedules)])[0] for d in self.draws]
