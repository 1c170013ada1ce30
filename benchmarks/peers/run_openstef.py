"""OpenSTEF's XGBoost preset with its default settings, trained once. Each horizon has a model of its own."""

from datetime import timedelta

import numpy as np
import pandas as pd
from exchange import answer, read_job
from openstef_core.datasets import TimeSeriesDataset
from openstef_core.exceptions import FlatlinerDetectedError, InsufficientlyCompleteError
from openstef_core.types import LeadTime, Q
from openstef_models.presets.forecasting_workflow import ForecastingWorkflowConfig, create_forecasting_workflow

HOUR, PAST_H = timedelta(hours=1), 14 * 24
COLUMNS = {
    "temperature_c": "temperature",
    "humidity_pct": "relative_humidity",
    "wind_speed_ms": "windspeed",
    "irradiance_wm2": "radiation",
}


def workflow(job, horizon_h):
    config = ForecastingWorkflowConfig(
        model_id=f"ahead_{horizon_h}",
        model="xgboost",
        quantiles=[Q(level) for level in job.levels],
        sample_interval=HOUR,
        horizons=[LeadTime(horizon_h * HOUR)],
        location=job.location,
        mlflow_storage=None,
    )
    return create_forecasting_workflow(config)


def main():
    job = read_job()
    times = pd.date_range(pd.Timestamp(job.start_s, unit="s", tz="UTC"), periods=len(job.load), freq="h").as_unit("ns")
    weather = pd.DataFrame({COLUMNS[name]: values for name, values in job.weather.items()}, index=times)

    def dataset(load, rows):
        return TimeSeriesDataset(weather.iloc[rows].assign(load=load[rows]).rename_axis("timestamp"), HOUR)

    models = {horizon_h: workflow(job, horizon_h) for horizon_h in sorted(job.horizons_h, reverse=True)}
    for model in models.values():
        model.fit(dataset(job.load, slice(job.cut)))

    def forecast(known, origin):
        """NaN where OpenSTEF declines to forecast. A shorter horizon's model overwrites the leads that it covers."""
        quantiles = np.full((job.leads, len(job.levels)), np.nan)
        for horizon_h, model in models.items():
            data = dataset(known, slice(max(origin - PAST_H, 0), origin + horizon_h))
            try:
                result = model.predict(data, forecast_start=times[origin].to_pydatetime())
            except (FlatlinerDetectedError, InsufficientlyCompleteError):
                continue
            quantiles[:horizon_h] = result.quantiles_data.loc[times[origin : origin + horizon_h]]
        return quantiles

    answer(job, forecast)


if __name__ == "__main__":
    main()
