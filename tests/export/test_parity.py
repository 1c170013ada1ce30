import numpy as np
import pytest
import torch

from ampcast.errors import AmpcastError
from ampcast.forecasting.runtime import INPUT_NAMES
from ampcast_export.graphs import export_models


class Untraceable(torch.nn.Module):
    """Tracing freezes the first example's mean into the graph."""

    def forward(self, departures, conditions, sequence, feeder):
        return departures[..., :1] * float(departures.detach().mean())


def test_a_wrong_export_is_stopped():
    inputs = {name: np.random.default_rng(0).normal(3, 3, (4, 2, 2)).astype(np.float32) for name in INPUT_NAMES}
    with pytest.raises(AmpcastError, match="differs from the fitted model"):
        export_models({"linear": Untraceable()}, inputs)
