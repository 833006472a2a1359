"""How long the card of a job stays."""

from types import SimpleNamespace

from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.console import cards


def test_a_good_end_goes_soon_and_a_failure_only_once_it_could_be_read(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(cards, "time", SimpleNamespace(monotonic=lambda: clock.now))
    states = State.SUCCEEDED, State.FAILED, State.TRAINING
    jobs = [Status(state.name, state.name, "ebll", state=state) for state in states]
    client = SimpleNamespace(jobs=lambda: jobs, paused=lambda: False)
    learner = SimpleNamespace(has_lost=lambda job: False, runs=lambda: True)
    board = cards.Cards(client, learner, SimpleNamespace(advice=lambda job: []), str)
    board.sweep()

    def shown_after(seconds):
        clock.now += seconds
        return [card["job_id"] for card in board.shown(None)]

    assert shown_after(3600) == shown_after(299) == ["FAILED", "TRAINING"]
    assert shown_after(2) == ["TRAINING"]
