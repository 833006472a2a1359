"""Ways to learn a new task without forgetting the old ones. Each is one file.

To add a method, subclass `base.Method` in a file named after it, and add the name to
`settings.training.MethodName`.
"""

import importlib

from ebll_ros.methods.base import LearnedTask, Method
from ebll_ros.settings.training import METHODS
from ebll_ros.store.model_state import Arrays


def method_named(name: str) -> type[Method]:
    """`ebll-separate` is the class EbllSeparate in ebll_separate.py."""
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    method: type[Method] = getattr(module, name.title().replace("-", ""))
    return method


def parts_to_keep(task: LearnedTask) -> dict[str, Arrays]:
    """What the methods want to store about a task before its images are deleted.

    Every method is asked, not only the one that trained, since the next lesson may use another.
    A `keep` that several methods inherit runs once.
    """
    parts: dict[str, Arrays] = {}
    for keep in dict.fromkeys(method_named(name).keep for name in METHODS):
        parts |= keep(task)
    return parts
