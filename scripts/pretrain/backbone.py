"""The default backbone with its pretrained weights, as the product runs it."""

from functools import cache

import numpy as np

from ebll_ros.engines.export import export_graph
from ebll_ros.engines.plans import Calibration, Engine, Plan
from ebll_ros.model.create import new_model
from ebll_ros.settings.model import ModelSettings
from ebll_ros.store.model_state import ModelState


@cache
def default_model() -> ModelState:
    return new_model(ModelSettings())


@cache
def default_engine() -> Engine:
    model, plan = default_model(), Plan("openvino", "fp32")
    compiled = plan.backend().compile_graph(
        export_graph(model), plan, 1, Calibration(np.zeros(0, np.uint8))
    )
    return plan.backend().load(compiled, model, plan, 1)
