"""The kinds of version, and all that differs between them once their content is made.

To add a kind, add its name and its row here, and a `Change` in `registry/changes.py`.
"""

from typing import Literal, NamedTuple

Kind = Literal[
    "initial",
    "quick",
    "trained",
    "rename",
    "forget",
    "import",
    "merge",
    "reject",
    "undo",
    "setting",
]


class Rules(NamedTuple):
    """The defaults are those of a small edit, such as a rename."""

    gate: Literal["quick", "trained", "merge", "reject"] | None = None
    """Which of the gate's checks it has to pass, if any."""
    hurried: bool = True
    """Someone waits for it, so it may be scored on a part of the holdout."""
    needs_promotion: bool = False
    """With `promotion: manual`, it is staged."""
    canaries_first: bool = False
    """While there are canaries, it is staged, and only they serve it."""
    cancels_jobs: bool = False
    """It lacks the quick lessons of the jobs in progress, so they cannot go on."""
    keeps_trends: bool = True
    """Its report continues the accuracy history of its parent's."""


RULES: dict[Kind, Rules] = {
    "initial": Rules(),
    "quick": Rules(gate="quick", needs_promotion=True),
    "trained": Rules(gate="trained", hurried=False, needs_promotion=True, canaries_first=True),
    "merge": Rules(gate="merge", hurried=False, needs_promotion=True, canaries_first=True),
    "import": Rules(
        hurried=False,
        needs_promotion=True,
        canaries_first=True,
        cancels_jobs=True,
        keeps_trends=False,
    ),
    "reject": Rules(gate="reject"),
    "rename": Rules(),
    "forget": Rules(),
    "undo": Rules(),
    "setting": Rules(),
}
