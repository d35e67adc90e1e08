"""The errors past which `make validate` fails."""

from collections.abc import Iterator, Sequence

from validation.scores import ALL, GAIN, Score

MEDIAN_TIME_ERROR = 0.10
# What the model aims for: a gain's worst error, and any other quantity's mean error.
_AIMS = {GAIN: 0.06, "seconds": 0.15, "rate": 0.05, "bytes": 0.08, "latency": 0.10}
_STRICTER_AIMS = {("mi355x_gemm_shapes", "seconds"): 0.10}
# Where the model misses its aim, the error may not grow past these. docs/validation.md has causes.
KNOWN_MISSES: dict[tuple[str, str], float] = {
    ("cited_attention", "l2_hit_rate"): 0.40,
    ("mi355x_reread_counters", "l1_hit_rate"): 0.10,
    ("mi355x_reread_counters", "l2_hit_rate"): 0.10,
    ("mi355x_reread_counters", "l2_written_bytes"): 0.65,
    ("mi355x_l2_retention", "l2_hit_rate"): 0.08,
    ("h100_moe_group_m", "l1_fetched_bytes"): 0.11,
    ("h100_moe_group_m", "remote_bytes"): 0.11,
    ("h100_moe_group_m", GAIN): 0.13,
    ("a100_gemm_configs:workload", "seconds"): 0.18,
}


def aim_of(score: Score) -> float:
    if score.table == ALL:
        return MEDIAN_TIME_ERROR
    kind = "latency" if score.quantity.startswith("latency") else score.quantity.split("_")[-1]
    return _STRICTER_AIMS.get((score.table, score.quantity), _AIMS[kind])


def error_of(score: Score) -> float:
    """The figure that the aim is about."""
    if score.table == ALL:
        return score.median
    return abs(score.worst) if score.quantity == GAIN else score.mean


def verdict(score: Score) -> str:
    if error_of(score) <= aim_of(score):
        return "ok"
    return "missed" if error_of(score) <= _tolerance(score) else "FAILED"


def failures(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        if verdict(score) == "FAILED":
            yield (
                f"{score.table}: the error of {score.quantity} is {error_of(score):.3f}, past its "
                f"tolerance of {_tolerance(score):g}"
            )


def _tolerance(score: Score) -> float:
    return KNOWN_MISSES.get((score.table, score.quantity), aim_of(score))
