"""Counts the right answers to test frames."""

from pydantic import BaseModel


class Score(BaseModel):
    """Counts of test frames.

    `named` were named rightly on the classification topic, where unknown counts as wrong.
    `guessed` had the right best guess, even if the topic said unknown.
    """

    frames: int = 0
    named: int = 0
    guessed: int = 0

    def add(self, truth: str, label: str, guess: str) -> None:
        self.frames += 1
        self.named += label == truth
        # The right answer to the background is unknown, whatever the guess.
        self.guessed += (guess if truth else label) == truth
