"""What this computer has, found out without loading any inference library."""

import ctypes
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from ebll_ros.store.files import digest_of

_LIBRARIES = ("onnxruntime", "onnxruntime-gpu", "openvino", "tensorrt", "torch")


@cache
def _cpu_info() -> dict[str, str]:
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    return {}


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.machine()


def cpu_flags() -> frozenset[str]:
    info = _cpu_info()
    return frozenset((info.get("flags") or info.get("Features", "")).split())


def weight_limit() -> int:
    """The largest int8 weight. Without VNNI, x86 adds pairs of products in 16 bits."""
    flags = cpu_flags()
    return 63 if "sse2" in flags and not flags & {"avx_vnni", "avx512_vnni"} else 127


@cache
def gpu_name() -> str:
    """The first CUDA device's name, or "". It asks the driver, and so needs no torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ""
    device = ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    return "" if failed else name.value.decode(errors="replace")


@cache
def device_key() -> str:
    """Changes with anything that a compiled engine, or the choice of one, depends on."""
    facts = [cpu_name(), *sorted(cpu_flags()), gpu_name()]
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            facts.append(f"{library} {metadata.version(library)}")
    return digest_of("\n".join(facts).encode())[:16]
