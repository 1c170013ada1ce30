import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from ampcast.bundle.archive import read_bundle
from ampcast.errors import AmpcastError
from ampcast.forecasting.forecaster import Forecaster
from ampcast.forecasting.runtime import RUNTIMES, choose_runtime, load_model
from tests.support.updates import make_bundle

BOTH = {"onnx", "tflite"}


@pytest.mark.parametrize(
    ("wanted", "installed", "formats", "chosen"),
    [
        (None, RUNTIMES, BOTH, "onnxruntime"),
        ("auto", {"tflite-runtime", "litert"}, BOTH, "litert"),
        ("auto", {"tflite-runtime"}, BOTH, "tflite-runtime"),
        ("auto", RUNTIMES, {"tflite"}, "litert"),
        ("tflite-runtime", RUNTIMES, BOTH, "tflite-runtime"),
    ],
)
def test_the_named_runtime_or_the_first_that_fits_is_chosen(wanted, installed, formats, chosen):
    assert choose_runtime(wanted, installed, formats) == chosen


@pytest.mark.parametrize(
    ("wanted", "installed", "formats", "remedy"),
    [
        ("auto", (), BOTH, "pip install onnxruntime"),
        ("auto", {"litert"}, {"onnx"}, "train it again with --tflite"),
        ("litert", {"onnxruntime"}, BOTH, "pip install ai-edge-litert"),
        ("tflite-runtime", {"litert"}, BOTH, 'pip install tflite-runtime "numpy<2"'),
        ("onnxruntime", RUNTIMES, (), "lacks the .onnx models"),
        ("tensorflow", RUNTIMES, BOTH, "use one of auto, onnxruntime, litert, tflite-runtime"),
    ],
)
def test_a_runtime_that_cannot_serve_is_refused_with_its_remedy(wanted, installed, formats, remedy):
    with pytest.raises(AmpcastError, match=remedy):
        choose_runtime(wanted, installed, formats)


def test_a_named_runtime_never_gives_way_to_another(tmp_path):
    (tmp_path / "model.ampcast").write_bytes(make_bundle())
    bundle = read_bundle(tmp_path / "model.ampcast")
    with pytest.raises(AmpcastError, match="train it again with --tflite"):
        Forecaster(bundle.grid, bundle, "litert")


def test_tflite_runtime_under_numpy_2_names_the_cause():
    with pytest.raises(AmpcastError, match=r'needs numpy 1\.26.*pip install "numpy<2"'):
        load_model("linear", running_sum(), "tflite-runtime")


def test_a_fused_recurrent_op_carries_nothing_from_one_origin_to_the_next(capfd):
    model = load_model("cnn-lstm", running_sum(), "litert")
    assert model({"departures": np.float32([[1], [2], [4]])}).tolist() == [[1], [2], [4]]
    assert capfd.readouterr() == ("", "")


def test_a_damaged_file_or_a_wrong_input_is_one_error():
    for content in (b"", b"not a model", running_sum()[:100]):
        with pytest.raises(AmpcastError, match="model linear cannot be loaded by litert"):
            load_model("linear", content, "litert")
    with pytest.raises(AmpcastError, match="model linear failed in litert"):
        load_model("linear", running_sum(), "litert")({"departures": np.ones((1, 3), np.float32)})


def running_sum():
    """A fused RNN of one unit that adds its input to its state, which lives in a variable as a fused LSTM's does."""
    tensors = [
        schema.TensorT(name="departures", shape=[1, 1]),
        schema.TensorT(name="weight", shape=[1, 1], buffer=1),
        schema.TensorT(name="bias", shape=[1], buffer=2),
        schema.TensorT(name="state", shape=[1, 1], isVariable=True),
        schema.TensorT(name="output", shape=[1, 1]),
    ]
    rnn = schema.OperatorT(
        inputs=[0, 1, 1, 2, 3],
        outputs=[4],
        builtinOptionsType=schema.BuiltinOptions.RNNOptions,
        builtinOptions=schema.RNNOptionsT(),
    )
    signature = schema.SignatureDefT(
        signatureKey="serving_default",
        inputs=[schema.TensorMapT(name="departures", tensorIndex=0)],
        outputs=[schema.TensorMapT(name="output", tensorIndex=4)],
    )
    code = schema.BuiltinOperator.RNN
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[4], operators=[rnn])],
        buffers=[schema.BufferT(), *(schema.BufferT(data=np.float32([value]).view(np.uint8)) for value in (1, 0))],
        signatureDefs=[signature],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
