"""A torch module as one TFLite file. Importing this loads neither torch nor the converter."""

import importlib.util
import os
from typing import TYPE_CHECKING

from ampcast.errors import AmpcastError
from ampcast.forecasting.runtime import INPUT_NAMES

if TYPE_CHECKING:
    from torch import Tensor, nn


def require_converter() -> None:
    """Cheap, so that a command can stop before it trains."""
    if not importlib.util.find_spec("litert_torch"):
        raise AmpcastError('--tflite needs litert-torch. In the ampcast folder, run: pip install ".[tflite]"')


def to_tflite(module: "nn.Module", example: "tuple[Tensor, ...]") -> bytes:
    os.environ["LITERT_TORCH_SHOW_PROGRESS"] = "no"
    import litert_torch

    inputs = dict(zip(INPUT_NAMES, example, strict=True))
    content: bytes = litert_torch.convert(module, sample_kwargs=inputs).model_content()
    return content
