"""Simulates the edits of one dispatch, and keeps those that gain time beyond the noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numaloc.advice.edits import Edit, Leeway, edits, layout_edit
from numaloc.advice.ensemble import Ensemble
from numaloc.advice.results import Change, LayoutAdvice, speedup
from numaloc.advice.trials import Trials
from numaloc.cost.noise import Gain, Setting, spread
from numaloc.cost.simulation.results import Simulation, total
from numaloc.cost.simulation.run import simulate_trace
from numaloc.policies.registry import make_plan

# An edit has to gain this much to be worth making.
_WORTHWHILE = 0.02


class Changes(NamedTuple):
    changes: tuple[Change, ...] = ()
    layouts: tuple[LayoutAdvice, ...] = ()
    runs: int = 0


def find_changes(ensemble: Ensemble, given: Trials, leeway: Leeway) -> Changes:
    """Both hold the dispatch alone; `given` has its tensors where they were traced."""
    judge, first = _Judge(ensemble, given), ensemble.first
    changes, layouts = [], []
    for rivals in edits(first.survey.dispatches[0], first.baseline.total, leeway):
        edit = min(rivals, key=lambda each: judge.cycles(each, 0))
        if not judge.gains(edit):
            continue
        singles = [layout_edit({name: each}) for name, each in sorted(edit.layouts.items())]
        singles = [edit] if len(singles) == 1 else list(filter(judge.gains, singles))
        if 0 < len(singles) < len(edit.layouts):
            edit = judge.fewer(edit, singles)
        if change := judge.confirmed(edit):
            changes.append(change)
            layouts += [
                LayoutAdvice(name, str(layout), alone.simulation, alone.speedup)
                for single in singles
                if (alone := change if single is edit else judge.confirmed(single))
                for name, layout in single.layouts.items()
            ]
    changes.sort(key=lambda each: -each.speedup)
    return Changes(tuple(changes), tuple(layouts), judge.runs)


class _Judge:
    def __init__(self, ensemble: Ensemble, given: Trials) -> None:
        self._ensemble, self._given = ensemble, given
        self._cycles: dict[tuple[Edit, int], int] = {}
        self.runs = 0

    def cycles(self, edit: Edit, draw: int) -> int:
        if (edit, draw) not in self._cycles:
            run = self._simulate(edit, self._ensemble.draws[draw].setting)
            self._cycles[edit, draw] = run.cycles or 0
        return self._cycles[edit, draw]

    def gains(self, edit: Edit) -> bool:
        if self.cycles(edit, 0) * (1 + _WORTHWHILE / 2) > self._before[0]:
            return False
        return Gain.of(self._before, self._after(edit)).is_faster(_WORTHWHILE)

    def fewer(self, edit: Edit, singles: Sequence[Edit]) -> Edit:
        """Only the layouts that help alone, if the others add nothing."""
        layouts = {name: each for single in singles for name, each in single.layouts.items()}
        fewer = layout_edit(layouts) if singles[1:] else singles[0]
        return edit if self.cycles(fewer, 0) > self.cycles(edit, 0) * (1 + _WORTHWHILE) else fewer

    def confirmed(self, edit: Edit) -> Change | None:
        """As simulated on the traced addresses, unless it gains nothing there."""
        before, after = self._given.baseline.total, self._simulate(edit, self._given.setting)
        gain = speedup(before, after) or 0
        if gain <= 1 + _WORTHWHILE / 2:
            return None
        after = replace(after, noise=spread([*self._after(edit), after.cycles]))
        return Change(edit.kind, edit.description, after, gain)

    @property
    def _before(self) -> list[int]:
        return [each.total.cycles or 0 for each in self._ensemble.baselines]

    def _after(self, edit: Edit) -> list[int]:
        return [self.cycles(edit, draw) for draw in range(len(self._ensemble.draws))]

    def _simulate(self, edit: Edit, setting: Setting) -> Simulation:
        trace, machine, plan, options = setting
        edited = edit.apply(trace)
        if edit.kind == "more workgroups":
            plan = replace(plan, schedules=make_plan(edited, machine).schedules)
        self.runs += 3 if options.ideal else 1
        runs = simulate_trace(edited, machine, plan, options, self._given.threads)
        return runs[0] if len(runs) == 1 else total(runs)
