"""A torch module as one self-contained ONNX file."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from ampcast.forecasting.runtime import INPUT_NAMES

_OPSET = 17
_IR_VERSION = 8


def to_onnx(module: nn.Module, example: tuple[Tensor, ...]) -> bytes:
    traced = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter warns of its age and of fixed shapes. It is many times quicker than the other.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            example,
            traced,  # type: ignore[arg-type]
            dynamo=False,
            input_names=INPUT_NAMES,
            output_names=["departure"],
            opset_version=_OPSET,
        )
    model = onnx.load_from_string(traced.getvalue())
    model.ir_version = _IR_VERSION
    for node in model.graph.node:
        node.ClearField("doc_string")  # would hold paths of the workstation
    content: bytes = model.SerializeToString()
    return content
