"""Any order of all that an owner can do, against a simple model of what must be known."""

import itertools
import shutil
import threading
from typing import NamedTuple

import pytest
import toy
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ebll_ros.jobs.job import State
from ebll_ros.store.archive import export_archive

FRAMES = 4
THINGS = st.integers(0, 7)
CHOICE = st.integers(0, 99)
FOLDERS = itertools.count()


class Label(NamedTuple):
    name: str
    id: int
    frames: int


class Machine(RuleBasedStateMachine):
    """`known` has each version's labels by object, and `waiting` each job's label IDs by task."""

    def __init__(self, new_robot, promotion):
        super().__init__()
        self.robot = new_robot(
            str(next(FOLDERS)), promotion=promotion, keep_versions=6, background_scoring=True
        )
        self.automatic = promotion == "auto"
        self.known = {1: {}}
        self.live = self.staged = 1
        self.was_live, self.exports, self.waiting = [], [], {}
        self.names = (f"name {number}" for number in itertools.count())
        self.ids = itertools.count(1)
        self.paused.set()

    def teardown(self):
        self.robot.close()

    @property
    def paused(self):
        return self.robot.scheduler.training_queue.paused

    def jobs(self):
        return self.robot.scheduler.jobs()

    def commit(self, known, goes_live):
        self.staged = self.robot.writer.pointer.staged
        assert self.staged > max(self.known)
        self.known[self.staged] = known
        if goes_live:
            self.serve(self.staged)

    def serve(self, number):
        self.was_live = [old for old in (*self.was_live, self.live) if old < number]
        self.live = number

    def edited(self, known):
        self.commit(known, self.automatic or self.live == self.staged)

    def expect_all_cancelled(self, jobs):
        toy.wait_until(lambda: not self.jobs())
        assert {job.status.state for job in jobs} <= {State.CANCELLED}
        self.waiting = {}

    def can_train(self, job):
        ids = {label.id for label in self.known[self.staged].values()}
        return bool(self.waiting[job.status.job_id] & ids)

    @rule(things=st.lists(THINGS, min_size=1, max_size=2, unique=True), task=st.sampled_from("abc"))
    def teach(self, things, task):
        known = dict(self.known[self.staged])
        for thing in things:
            label = known.get(thing) or Label(next(self.names), next(self.ids), 0)
            known[thing] = label._replace(frames=label.frames + FRAMES)
        state = State.QUEUED if self.jobs() else State.PAUSED
        labels = {known[thing].name: thing for thing in things}
        job = self.robot.start(task, labels, state, count=FRAMES + 1)
        self.waiting[job.status.job_id] = {known[thing].id for thing in things}
        self.commit(known, self.automatic)
        assert job.status.quick_version == self.staged

    @precondition(lambda self: self.waiting)
    @rule()
    def train(self):
        jobs = self.jobs()
        self.robot.finish()
        self.paused.set()
        for job in jobs:
            expected = State.SUCCEEDED if self.can_train(job) else State.FAILED
            assert job.status.state == expected, job.status.message
            if number := job.status.trained_version:
                assert number > max(self.known)
                self.known[number], self.staged = self.known[self.staged], number
                if self.automatic:
                    self.serve(number)
        self.waiting = {}

    @precondition(lambda self: self.waiting)
    @rule(choice=CHOICE)
    def cancel(self, choice):
        job = self.jobs()[choice % len(self.waiting)]
        job.cancel("Stopped.")
        job.done.wait()
        assert (job.status.state, job.status.trained_version) == (State.CANCELLED, 0)
        del self.waiting[job.status.job_id]

    @precondition(lambda self: self.waiting and self.can_train(self.jobs()[0]))
    @rule()
    def cancel_while_the_candidate_is_checked(self):
        job, assessor, checked = self.jobs()[0], self.robot.registry._assessor, threading.Event()

        def assess_then_cancel(*arguments):
            del assessor.assess
            candidate = assessor.assess(*arguments)
            self.paused.set()
            job.cancel("Stopped.")
            job.done.wait()
            checked.set()
            return candidate

        assessor.assess = assess_then_cancel
        self.paused.clear()
        toy.wait_until(lambda: checked.is_set() and all(x.done() for x in self.robot.replies))
        assert (job.status.state, job.status.trained_version) == (State.CANCELLED, 0)
        del self.waiting[job.status.job_id]

    @precondition(lambda self: self.known[self.staged])
    @rule(choice=CHOICE, forget=st.booleans())
    def rename_or_forget(self, choice, forget):
        known = dict(self.known[self.staged])
        thing = sorted(known)[choice % len(known)]
        label = known.pop(thing)
        if forget:
            self.robot.registry.forget(label.name)
        else:
            known[thing] = label._replace(name=next(self.names))
            self.robot.registry.rename(label.name, known[thing].name)
        self.edited(known)

    @precondition(lambda self: self.live != self.staged)
    @rule()
    def promote(self):
        self.robot.registry.promote()
        self.serve(self.staged)

    @precondition(lambda self: set(self.was_live) & set(self.robot.store.numbers()))
    @rule()
    def rollback(self):
        jobs, number = self.jobs(), max(set(self.was_live) & set(self.robot.store.numbers()))
        self.robot.registry.rollback()
        self.serve(number)
        self.staged = number
        self.expect_all_cancelled(jobs)

    @precondition(lambda self: self.known[self.live])
    @rule(with_holdout=st.booleans())
    def export(self, with_holdout):
        path = self.robot.store.path.with_name(f"{next(FOLDERS)}.ebll")
        export_archive(self.robot.live(), path, with_holdout)
        self.exports.append((path, self.robot.live().model, self.known[self.live]))

    @precondition(lambda self: self.exports)
    @rule(choice=CHOICE)
    def import_(self, choice):
        jobs, (path, model, known) = self.jobs(), self.exports[choice % len(self.exports)]
        toy.cache_graph(self.robot.store, model)
        self.robot.registry.import_model(path)
        catalog = self.robot.registry.shared.staged().manifest.catalog
        ids = {label.name: label.id for label in self.known[self.staged].values()}
        unused = next(self.ids)
        for label in known.values():
            new_id = catalog.label_id(label.name)
            assert new_id == ids[label.name] if label.name in ids else new_id >= unused
        self.ids = itertools.count(catalog.next_label)
        self.edited({key: x._replace(id=catalog.label_id(x.name)) for key, x in known.items()})
        self.expect_all_cancelled(jobs)

    @precondition(lambda self: all(job.spool.spec().restarts < 3 for job in self.jobs()))
    @rule(crash=st.booleans())
    def restart(self, crash):
        """A crash leaves the spool as it is at that moment."""
        robot, saved = self.robot, self.robot.store.path.with_name("saved")
        robot.store.spool.mkdir(exist_ok=True)
        if crash:
            shutil.copytree(robot.store.spool, saved, copy_function=shutil.copy2)
        robot.close()
        if crash:
            shutil.rmtree(robot.store.spool)
            saved.replace(robot.store.spool)
        robot.open()
        self.paused.set()
        robot.scheduler.resume()
        waiting = (State.PAUSED, State.QUEUED)
        toy.wait_until(lambda: all(job.status.state in waiting for job in self.jobs()))

    @invariant()
    def the_store_and_the_jobs_agree_with_the_model(self):
        robot, known = self.robot, self.known[self.live]
        robot.registry.tidy()
        assert (robot.live().number, robot.store.pointer().staged) == (self.live, self.staged)
        assert robot.live().model.catalog.labels == {x.id: x.name for x in known.values()}
        assert robot.frames() == {label.name: label.frames for label in known.values()}
        assert toy.answers(robot.store, known) == [label.name for label in known.values()]
        jobs = {job.status.job_id for job in self.jobs()}
        assert jobs == self.waiting.keys() == {path.name for path in robot.store.spool.glob("*")}


@pytest.mark.parametrize("runs", [4, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("promotion", ["auto", "manual"])
def test_the_robot_knows_what_it_should(new_robot, promotion, runs):
    run_state_machine_as_test(
        seed(runs + len(promotion))(lambda: Machine(new_robot, promotion)),
        settings=settings(
            max_examples=runs,
            stateful_step_count=40,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
