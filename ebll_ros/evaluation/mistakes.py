"""For a report on labelled files: which were wrong, and how often strangers were given a name."""

from collections.abc import Collection, Sequence
from math import floor
from typing import NamedTuple

from ebll_ros.evaluation.reports.report import Mistake, Report, Strangers, Suggestion
from ebll_ros.perception.decoder import Answer

_MOST_MISTAKES = 1000
_STEPS = 1000


class Answered(NamedTuple):
    """An empty `label` is the background."""

    source: str
    label: str
    answer: Answer


def with_mistakes(
    report: Report, frames: Sequence[Answered], taught: Collection[str], false_names: float
) -> Report:
    """`false_names` is the wanted share of strangers and empty scenes that may get a name."""
    own = [each for each in frames if each.label in taught]
    others = [each for each in frames if each.label not in taught]
    strangers = [each.answer.known for each in others if each.label]
    mistakes = [
        Mistake(source=source, label=label, guess=answer.label, known=answer.known)
        for source, label, answer in frames
        if not _is_right(answer, label, taught)
    ]
    changes = {
        "strangers": Strangers(frames=len(strangers), named=sum(strangers)) if strangers else None,
        "suggestion": _suggestion(own, others, false_names) if others else None,
        "mistakes": tuple(mistakes[:_MOST_MISTAKES]),
        "mistake_count": len(mistakes),
    }
    return report.model_copy(update=changes)


def _is_right(answer: Answer, label: str, taught: Collection[str]) -> bool:
    """A taught object must get its own name, and anything else must get none."""
    published = answer.label if answer.known else ""
    expected = label if label in taught else ""
    return published == expected


def _suggestion(own: list[Answered], others: list[Answered], false_names: float) -> Suggestion:
    """The lowest strictness at which no more than the share `false_names` of `others` is named."""
    familiarities = sorted((each.answer.familiarity for each in others), reverse=True)
    allowed = floor(false_names * len(others) + 1e-9)
    highest_refused = familiarities[allowed] if allowed < len(others) else -1 / _STEPS
    strictness = min(1, (floor(highest_refused * _STEPS) + 1) / _STEPS)
    right = sum(x.answer.label == x.label and x.answer.familiarity >= strictness for x in own)
    return Suggestion(
        false_names=false_names,
        strictness=strictness,
        named_rightly=right / len(own) if own else None,
    )
