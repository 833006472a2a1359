"""Cuts any timm network into a chain of stages, with no knowledge of its family.

timm's `feature_info` names the modules at which a network's stages end. The forward pass is traced
with torch.fx down to those modules, and its graph is cut after each of them. Stores hold weights
by stage, so the rule for where to cut must not change.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from ebll_ros.errors import EbllError

_MOST_STAGES = 8
"""Transformers list every block as a stage. Of more than this many, `_THINNED_STAGES` are kept."""
_THINNED_STAGES = 4


class Stage(nn.Module):
    """A piece of a network that takes and gives N x C x H x W maps, whatever its own layout.

    A layout is "NCHW", "NHWC" or "NLC". L tokens are handed on as a map of L x 1.
    """

    def __init__(self, body: nn.Module, takes: str, gives: str = "NCHW") -> None:
        super().__init__()
        self.body, self.takes, self.gives = body, takes, gives

    def forward(self, maps: Tensor) -> Tensor:
        if self.takes != "NCHW":
            maps = maps.permute(0, 2, 3, 1)
        output: Tensor = self.body(maps.flatten(1, 2) if self.takes == "NLC" else maps)
        if self.gives == "NLC":
            output = output.unsqueeze(2)
        return output if self.gives == "NCHW" else output.permute(0, 3, 1, 2)


class _Call(nn.Module):
    """Makes a method of a network the `forward` that fx traces."""

    def __init__(self, net: nn.Module, method: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.net, self._method = net, method

    def forward(self, inputs: Tensor) -> Tensor:
        return self._method(self.net, inputs)


class _ShallowTracer(fx.Tracer):
    """Looks inside only those modules that contain the end of a stage."""

    def __init__(self, ends: list[str]) -> None:
        super().__init__()
        self._ends = ends

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return not any(f"net.{end}".startswith(f"{module_qualified_name}.") for end in self._ends)


@torch.no_grad()
def traced_stages(whole: Any, image_size: int) -> list[Stage]:
    """The stages of `whole`, which together compute its `forward_features`."""
    channels = _stage_ends(whole)
    root = _Call(whole, lambda net, images: net.forward_features(images)).eval()
    graph = _traced(root, list(channels))
    pixels, *nodes, output = graph.nodes
    # The last stage runs to the end of the graph, and so takes in any final convolution or norm.
    cuts = {_last_call(nodes, name): width for name, width in list(channels.items())[:-1]}
    cuts[output.args[0]] = whole.num_features
    stages: list[Stage] = []
    example = torch.linspace(-2, 2, 3 * image_size**2).view(1, 3, image_size, image_size)
    start, maps = pixels, example
    for end, width in cuts.items():
        # A cut is possible only where a single tensor carries all that the rest needs.
        if end is None or end is start or pixels in _needed(output, stop=end):
            continue
        stage = Stage(_piece(root, start, end), stages[-1].gives if stages else "NCHW").eval()
        stage.gives = _layout(stage(maps.clone()), width, whole)
        stages.append(stage)
        start, maps = end, stage(maps)
    if len(stages) < 2:
        raise EbllError("it cannot be cut into stages that pass one tensor from each to the next")
    expected = Stage(root, "NCHW", stages[-1].gives)(example)
    if not torch.allclose(maps, expected, rtol=1e-3, atol=1e-5):
        raise EbllError("its stages, run one after another, do not give its features")
    return stages


def pre_logits_stage(whole: Any, last: Stage) -> Stage:
    """The layers between the `last` stage and the pretrained classifier, such as a pooled conv."""
    root = _Call(whole, lambda net, maps: net.forward_head(maps, pre_logits=True)).eval()
    # Tracing into a compound head leaves its classifier, `fc`, out of the stage's weights.
    return Stage(fx.GraphModule(root, _traced(root, ["head.fc"])), last.gives).eval()


def _stage_ends(whole: Any) -> dict[str, int | None]:
    """The name of each module that ends a stage, in order, and its channels if timm gives them."""
    info = getattr(whole, "feature_info", None) or []
    listed = {each["module"]: each["num_chs"] for each in getattr(info, "info", info)}
    if not (listed and hasattr(whole, "forward_features")):
        raise EbllError("timm does not describe its stages (it has no feature_info)")
    modules = dict(whole.named_modules())
    # timm lists one group of blocks for each resolution. The groups between those are stages too:
    # the readout is more accurate with them, and the last stage is cheaper to train and to store.
    lists = {
        name.rpartition(".")[0]
        for name in listed
        if isinstance(modules.get(name), nn.Sequential) and name.rpartition(".")[2].isdigit()
    }
    ends = [
        name
        for name, module in modules.items()
        if name in listed
        or (isinstance(module, nn.Sequential) and name.rpartition(".")[0] in lists)
    ]
    if len(ends) > _MOST_STAGES:
        ends = [ends[len(ends) * (i + 1) // _THINNED_STAGES - 1] for i in range(_THINNED_STAGES)]
    return {name: listed.get(name) for name in ends}


def _traced(root: nn.Module, ends: list[str]) -> fx.Graph:
    try:
        return _ShallowTracer(ends).trace(root)
    except Exception as error:  # Tracing runs the network's own code, which may raise anything.
        raise EbllError(f"torch.fx cannot trace it ({str(error).strip()[:120]})") from error


def _last_call(nodes: list[fx.Node], name: str) -> fx.Node | None:
    """The last node that calls the module `name`, or a module inside it."""
    calls = (node for node in reversed(nodes) if node.op == "call_module")
    return next((node for node in calls if f"{node.target}.".startswith(f"net.{name}.")), None)


def _needed(end: fx.Node, stop: fx.Node) -> set[fx.Node]:
    """The nodes that must run to compute `end`, if the value of `stop` is given."""
    needed, waiting = set(), [end]
    while waiting:
        node = waiting.pop()
        if node is not stop and node not in needed:
            needed.add(node)
            waiting += node.all_input_nodes
    return needed


def _piece(root: nn.Module, start: fx.Node, end: fx.Node) -> nn.Module:
    """A module that computes the value of `end` from that of `start`."""
    graph, needed = fx.Graph(), _needed(end, stop=start)
    copies = {start: graph.placeholder("maps")}
    for node in end.graph.nodes:
        if node in needed:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[end])
    return fx.GraphModule(root, graph)


def _layout(output: object, channels: int | None, whole: Any) -> str:
    if not (isinstance(output, Tensor) and output.dim() in (3, 4)):
        raise EbllError("one of its stages gives neither a feature map nor a sequence of tokens")
    if output.dim() == 3:
        return "NLC"
    first, last = (output.shape[axis] == channels for axis in (1, 3))
    declared = getattr(whole, "output_fmt", "NCHW") == "NHWC"
    return "NHWC" if (declared if first == last else last) else "NCHW"
