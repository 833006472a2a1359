"""The base class of all settings groups: immutable, validated, and rejecting unknown names."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ebll_ros.errors import EbllError

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """A group of settings. Each field is a bool, number, text or list, with a description."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        """Build the group from a user's values, naming each one that is wrong."""
        check_names(values, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc'])) or 'settings'}: {fault['msg']} "
                f"(got {fault['input']!r})"
                for fault in error.errors()
            )
            raise EbllError(f"Bad setting {'; '.join(faults)}") from None

    @classmethod
    def pick(cls: type[S], values: Mapping[str, Any]) -> S:
        """Build the group from those of `values` that belong to it."""
        return cls.parse({name: values[name] for name in values if name in cls.model_fields})


def check_names(given: Iterable[str], known: Iterable[str], kind: str = "setting") -> None:
    """Refuse the first name that is not known, and suggest the nearest one."""
    choices = sorted(known)
    for name in given:
        if name not in choices:
            near = difflib.get_close_matches(name, choices, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"Known: {', '.join(choices)}."
            raise EbllError(f"Unknown {kind} {name!r}. {hint}")
