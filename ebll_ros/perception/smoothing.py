"""Answers averaged over the last moments, so that one bad frame does not flip them."""

from collections import defaultdict, deque

from ebll_ros.perception.decoder import Answer, Guess


class Smoother:
    def __init__(self) -> None:
        self._answers: deque[tuple[float, Answer]] = deque()
        self._source: object = None

    def smoothed(self, answer: Answer, now: float, seconds: float, source: object) -> Answer:
        """Starts afresh when `source` changes, since another version may have other labels."""
        answers = self._answers
        while answers and (source != self._source or now - answers[0][0] >= seconds):
            answers.popleft()
        answers.append((now, answer))
        self._source = source
        if len(answers) == 1:
            return answer
        scores: defaultdict[tuple[int, str], float] = defaultdict(float)
        for _, each in answers:
            for guess in each.guesses:
                scores[guess.label_id, guess.label] += guess.score / len(answers)
        best = sorted(scores, key=scores.__getitem__, reverse=True)[: len(answer.guesses)]
        return Answer(
            [Guess(*label, min(scores[label], 1.0)) for label in best],
            bool(best) and 2 * sum(each.known for _, each in answers) > len(answers),
            sum(each.familiarity for _, each in answers) / len(answers),
        )
