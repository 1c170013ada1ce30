"""How the overload warnings would have fared in the test days."""

from dataclasses import dataclass

import numpy as np

from ampcast.grid import DAY_S
from ampcast.quantities import HORIZON_S
from ampcast.series import Floats
from ampcast.site.limits import AlertSettings
from ampcast_trainer.evidence import Evidence
from ampcast_trainer.warning_scores import WarningScores, score_warnings, trailing_limits

_DAYS_BEFORE = 30


@dataclass(frozen=True)
class Overloads:
    scores: WarningScores
    settings: AlertSettings
    limits: Floats
    """At each test origin, NaN where there is none."""
    stand_in: bool

    @property
    def limit_range(self) -> tuple[float, float]:
        return float(np.nanmin(self.limits)), float(np.nanmax(self.limits))


def score_overloads(evidence: Evidence, feeder: str) -> Overloads | None:
    """Against the site's limits, or a stand-in where it has none in the test days. None if neither exists."""
    site, backtest = evidence.plan.site, evidence.validation.backtests[feeder]
    history = evidence.history.only([feeder])
    history = history.between(evidence.validation.from_s - _DAYS_BEFORE * DAY_S, history.end_s)
    tested = slice(history.index(evidence.validation.from_s), history.length)
    limits = np.full(history.length, np.nan)
    if site and evidence.manifest.feeders[feeder].unit == "A" and any(each.id == feeder for each in site.feeders):
        times_s = range(history.start_s, history.end_s + HORIZON_S, history.grid.step_s)
        limits = np.array(list(map(site.limits(feeder).at, times_s)), dtype=float)
    stand_in = bool(np.isnan(limits[tested]).all())
    chosen = trailing_limits(history, feeder) if stand_in else limits
    if np.isnan(chosen[tested]).all():
        return None
    settings = site.alerts if site else AlertSettings()
    scores = score_warnings(backtest.quantiles, backtest.origins_s, history, feeder, chosen, settings)
    return Overloads(scores, settings, chosen[tested], stand_in)
