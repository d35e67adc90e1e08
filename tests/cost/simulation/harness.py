from numaloc.cost.simulation.options import SimulationOptions
from numaloc.cost.simulation.run import simulate_trace
from numaloc.machines import load_machine
from numaloc.policies.plan import Plan
from numaloc.policies.registry import make_plan
from numaloc.sharing.operands import with_operands
from numaloc.trace.model import Dispatch, Trace

MB = 1 << 20


def machine_of(name, fields=()):
    """A preset with no launch cost, jitter, power budget or translation, but for `fields`."""
    machine = load_machine(name)
    plain = {"launch_cycles": 0, "loop_jitter": 0, "power": None}
    plain |= {"tlb.enabled": False} if machine.tlb else {}
    return machine.with_fields(plain | dict(fields))


def simulate_all(source, machine, placement=None, threads=None, **options):
    trace = with_operands(Trace((source,)) if isinstance(source, Dispatch) else source)
    plan = make_plan(trace, machine)
    plan = Plan(plan.schedules, placement or plan.placement)
    return simulate_trace(trace, machine, plan, SimulationOptions(**options), threads)


def simulate(*arguments, **options):
    [simulation] = simulate_all(*arguments, **options)
    return simulation


def quarter_h100():
    """Small enough that a product whose sharers drift apart is quick to run whole."""
    quarter = {"cus_per_die": 16, "l2.size_bytes": "4 MB", "l2.bytes_per_cycle": 742, "power": None}
    quarter |= {"memory.bytes_per_second": 0.81e12, "link.bytes_per_second": 0.58e12}
    return load_machine("h100").with_fields(quarter)
