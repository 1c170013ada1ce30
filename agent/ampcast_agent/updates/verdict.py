"""When a new model is clearly worse than the one before it."""

from ampcast.bundle.comparison import Comparison
from ampcast_agent.updates.checks import Verdict

# Two sound models differ more over one day than over several, so an early verdict needs a wider margin.
EARLY_RATIO = 1.5
FINAL_RATIO = 1.2
ONE_FEEDER_RATIO = 2.0

_READ_SHARE = 0.9


def judge(comparison: Comparison | None, days: int) -> Verdict:
    """Probation lasts for `days` of readings, so an outage lengthens it."""
    if comparison is None:
        return Verdict("open", "there are too few readings to compare on")
    is_over = comparison.hours >= _READ_SHARE * 24 * days
    span = f"the previous model's over the same {comparison.hours:.0f} hours"
    overall = f"its error was {comparison.ratio:.2f} times {span}"
    if comparison.ratio > (FINAL_RATIO if is_over else EARLY_RATIO):
        return Verdict("worse", overall)
    feeder = comparison.worst_feeder
    if is_over and (ratio := comparison.feeders[feeder].ratio) > ONE_FEEDER_RATIO:
        return Verdict("worse", f'on feeder "{feeder}" its error was {ratio:.2f} times {span}')
    return Verdict("passed" if is_over else "open", overall)
