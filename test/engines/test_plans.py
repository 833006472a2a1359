import pytest

from ebll_ros.engines import machine, plans
from ebll_ros.engines.plans import plans_for
from ebll_ros.errors import EbllError
from ebll_ros.settings.serving import EngineSettings


@pytest.fixture
def on(monkeypatch):
    """The plans for some settings, on a machine of this description."""

    def ask(libraries="onnxruntime torch", flags="", gpu="", **settings):
        monkeypatch.setattr(plans, "find_spec", lambda name: name in libraries.split())
        monkeypatch.setattr(plans, "cpu_flags", lambda: frozenset(flags.split()))
        monkeypatch.setattr(plans, "gpu_name", lambda: gpu)
        return [str(plan) for plan in plans_for(EngineSettings(**settings))]

    return ask


def test_auto_never_takes_torch_on_a_cpu(on):
    assert on() == ["onnxruntime int8", "onnxruntime fp32"]


@pytest.mark.parametrize(
    ("flags", "halves"), [("sse2 avx2", []), ("avx512_bf16", ["bf16"]), ("asimdhp", ["fp16"])]
)
def test_half_precision_needs_the_instructions(on, flags, halves):
    found = on("onnxruntime openvino", flags, engine="openvino")
    assert found == [f"openvino {precision}" for precision in ("int8", *halves, "fp32")]


def test_a_jetson_tries_tensorrt_then_torch_then_its_cpu(on):
    found = on("onnxruntime torch tensorrt", gpu="Orin")
    assert found[:2] == ["tensorrt fp16 on the GPU", "torch fp16 on the GPU"]
    assert found[-1] == "onnxruntime fp32"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"engine": "openvino"}, "pip install openvino"),
        ({"engine": "tensorrt"}, "apt install python3-libnvinfer"),
        ({"libraries": "torch"}, "pip install onnxruntime"),
        ({"engine": "tensorrt", "libraries": "onnxruntime tensorrt"}, "needs an NVIDIA GPU"),
        ({"precision": "bf16"}, "It can run: onnxruntime int8, onnxruntime fp32"),
    ],
)
def test_what_cannot_be_met_says_why(on, asked, message):
    with pytest.raises(EbllError, match=message):
        on(**asked)


@pytest.mark.parametrize(
    ("flags", "limit"), [("sse2 avx2", 63), ("sse2 avx_vnni", 127), ("asimd", 127)]
)
def test_weights_leave_room_where_sums_would_saturate(monkeypatch, flags, limit):
    monkeypatch.setattr(machine, "cpu_flags", lambda: frozenset(flags.split()))
    assert machine.weight_limit() == limit
