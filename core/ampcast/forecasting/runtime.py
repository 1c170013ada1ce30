"""Runs a bundle's exported models."""

import importlib.util
import os
from collections.abc import Callable, Mapping

import numpy as np

from ampcast.bundle.archive import Bundle
from ampcast.errors import AmpcastError
from ampcast.series import Floats

INPUT_NAMES = ("departures", "conditions", "sequence", "feeder")

Inputs = Mapping[str, Floats]
Model = Callable[[Inputs], Floats]
"""Inputs with a leading batch axis, to departures shaped `(origin, lead, 1)` or `(origin, lead, quantile)`."""


def load_models(bundle: Bundle, runtime: str | None = None) -> list[Model]:
    """One model for each member, on the named runtime or on the first that is installed and has its files."""
    members = bundle.manifest.members
    for name, (module, suffix, _) in RUNTIMES.items():
        has_files = all(f"{member}.{suffix}" in bundle.files for member in members)
        if runtime in (None, "auto", name) and has_files and importlib.util.find_spec(module):
            return [load_model(member, bundle.files[f"{member}.{suffix}"], name) for member in members]
    formats = sorted({name.rpartition(".")[2] for name in bundle.files if name.rpartition(".")[0] in members})
    raise AmpcastError(
        f"the bundle's models ({', '.join(formats) or 'none'}) cannot run on "
        f"{runtime or 'any runtime that is installed'}; install onnxruntime, or train with --tflite"
    )


def load_model(member: str, content: bytes, runtime: str) -> Model:
    """The graphs take one origin, so that a backtest does exactly the device's arithmetic."""
    try:
        run = RUNTIMES[runtime][2](content)
    except Exception as error:  # The runtimes' errors share no narrower base.
        raise AmpcastError(f"model {member} cannot be loaded by {runtime}: {error}") from error

    def run_each(inputs: Inputs) -> Floats:
        origins = range(len(inputs[INPUT_NAMES[0]]))
        try:
            return np.concatenate([run({name: x[at : at + 1] for name, x in inputs.items()}) for at in origins])
        except Exception as error:
            raise AmpcastError(f"model {member} failed in {runtime}: {error}") from error

    return run_each


def _onnxruntime(content: bytes) -> Model:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    used = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, {name: inputs[name] for name in used})[0]


RUNTIMES: dict[str, tuple[str, str, Callable[[bytes], Model]]] = {
    "onnxruntime": ("onnxruntime", "onnx", _onnxruntime),
}
"""For each runtime: its module, its files' suffix, and its loader."""
