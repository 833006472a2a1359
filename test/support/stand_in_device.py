"""A "cuda" device for machines that have none. It computes on the CPU, under a GPU's rules.

Its tensors cannot be mixed with the CPU's, be read by NumPy, or go to `torch.linalg`, which a
Jetson's torch may lack for them.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cuda")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "is_stand_in", False)


def _placed(result, on_device):
    for tensor in _tensors(result):
        tensor.untyped_storage().is_stand_in = on_device
    return result


def _tensors(values):
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor) and not x.is_meta]


class _Operators(TorchDispatchMode):
    """Sees every operator, also those of a backward pass. `count` is of those on the device."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, tensors = func.overloadpacket.__name__, _tensors((args, kwargs))
        if name == "copy_" or not any(map(is_on_device, tensors)):
            return func(*args, **kwargs or {})
        self.count += 1
        if name in _INDEXING:
            tensors = _tensors((args[0], args[2:]))
        if "linalg" in name and "norm" not in name:
            raise RuntimeError(f"{name} may be missing on a Jetson.")
        if any(each.dim() and not is_on_device(each) for each in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")
        return _placed(func(*args, **kwargs or {}), True)


class _Functions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        first = next(iter(_tensors(args[:1])), None)
        is_there = first is not None and is_on_device(first)
        if func == torch.Tensor.device.__get__ and is_there:
            return DEVICE
        if name in ("numpy", "__array__") and is_there:
            raise TypeError("Cannot convert a cuda tensor to NumPy. Use Tensor.cpu() first.")
        if name in ("cpu", "cuda"):
            return _moved(first, name == "cuda")
        if name == "to":
            return self._to(first, args[1:], kwargs)
        if name == "new_tensor" or kwargs.get("device"):
            on_device = torch.device(kwargs["device"]) == DEVICE if "device" in kwargs else is_there
            if on_device:
                return _moved(func(*args, **kwargs | {"device": "cpu"}), True)
        return func(*args, **kwargs)

    def _to(self, tensor, args, kwargs):
        if args and isinstance(args[0], torch.Tensor):
            return _moved(tensor.to(args[0].dtype), is_on_device(args[0]))
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        result = tensor.to(dtype or tensor.dtype, memory_format=layout or torch.preserve_format)
        return _moved(result, device.type == "cuda") if device else result


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, on_device):
        context.on_device = on_device
        return _placed(tensor.clone(), on_device)

    @staticmethod
    def backward(context, gradient):
        return _placed(gradient.clone(), not context.on_device), None


def _moved(tensor, on_device):
    return tensor if is_on_device(tensor) == on_device else _Move.apply(tensor, on_device)


@contextmanager
def stand_in_device():
    with _Functions(), _Operators() as operators:
        yield operators
