"""Chronos-2, untrained on the series, with every weather column as a covariate known over the horizon."""

import numpy as np
from chronos import Chronos2Pipeline
from exchange import answer, read_job

CONTEXT_H = 2048


def main():
    job, pipeline = read_job(), Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    weather = {name: values.astype(np.float32) for name, values in job.weather.items()}

    def forecast(known, origin):
        past, ahead = slice(max(origin - CONTEXT_H, 0), origin), slice(origin, origin + job.leads)
        task = {
            "target": known[past].astype(np.float32),
            "past_covariates": {name: values[past] for name, values in weather.items()},
            "future_covariates": {name: values[ahead] for name, values in weather.items()},
        }
        quantiles, _ = pipeline.predict_quantiles([task], prediction_length=job.leads, quantile_levels=job.levels)
        return quantiles[0][0].numpy()

    answer(job, forecast)


if __name__ == "__main__":
    main()
