"""Answers averaged over the last moments, so that one bad frame does not flip them."""

from collections import defaultdict, deque

from ebll_ros.perception.decoder import Answer, Guess


class Smoother:
    def __init__(self) -> None:
        self._answers: deque[tuple[float, Answer]] = deque()
        self._source: object = None

    def smoothed(self, answer: Answer, now: float, seconds: float, source: object) -> Answer:
        """Starts afresh when `source` changes, since another version may have other labels."""
        if source != self._source:
            self._answers.clear()
            self._source = source
        while self._answers and now - self._answers[0][0] >= seconds:
            self._answers.popleft()
        self._answers.append((now, answer))
        if len(self._answers) == 1:
            return answer
        return _mean([each for _, each in self._answers], most_guesses=len(answer.guesses))


def _mean(answers: list[Answer], most_guesses: int) -> Answer:
    """It is known if most of `answers` are."""
    scores: defaultdict[tuple[int, str], float] = defaultdict(float)
    for answer in answers:
        for label_id, label, score in answer.guesses:
            scores[label_id, label] += score / len(answers)
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:most_guesses]
    guesses = [Guess(*key, min(scores[key], 1.0)) for key in best]
    is_mostly_known = 2 * sum(each.known for each in answers) > len(answers)
    familiarity = sum(each.familiarity for each in answers) / len(answers)
    return Answer(guesses, bool(guesses) and is_mostly_known, familiarity)
