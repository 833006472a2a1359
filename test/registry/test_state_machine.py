"""Any order of all that an owner can do, against a simple model of what must be known."""

import itertools
import shutil
import threading
from contextlib import closing
from dataclasses import replace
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

from ebll_ros.child import ChildLostError
from ebll_ros.fleet.releases import CHUNK_BYTES, Releases
from ebll_ros.fleet.replica import Replica
from ebll_ros.jobs import training_step
from ebll_ros.jobs.job import State
from ebll_ros.registry.merging import transfer
from ebll_ros.store.archive import export_archive
from ebll_ros.store.store import Store

FRAMES = 4
THINGS = st.integers(0, 7)
CHOICE = st.integers(0, 99)
FOLDERS = itertools.count()


class Label(NamedTuple):
    name: str
    id: int
    lessons: frozenset[str] = frozenset()


class Machine(RuleBasedStateMachine):
    """`known` has each version's labels by object, and `quick` the jobs of its quick lessons.

    `waiting` has each job's label IDs. `on_trial` says that the canary got the staged version.
    """

    def __init__(self, new_robot, promotion, kills):
        super().__init__()
        self.new_robot, self.kills = new_robot, kills
        values = {"keep_versions": 6, "training_retry_delay": 0, "training_attempts": 10}
        name = str(next(FOLDERS))
        self.robot = new_robot(name, promotion=promotion, background_scoring=True, **values)
        self.robot.registry.remember_promotion()
        self.manual = promotion == "manual"
        self.known, self.quick = {1: {}}, {1: set()}
        self.live = self.staged = 1
        self.has_canary = self.on_trial = False
        self.was_live, self.exports, self.waiting = [], [], {}
        self.names = (f"name {number}" for number in itertools.count())
        self.ids = itertools.count(1)
        self.replicas = {
            x: Store(self.robot.store.path.with_name(f"{name} {x}")) for x in ("canary", "other")
        }
        self.paused.set()

    def teardown(self):
        self.robot.close()

    @property
    def paused(self):
        return self.robot.scheduler.training_queue.paused

    def jobs(self):
        return self.robot.scheduler.jobs()

    def commit(self, known, kind, number=0, quick=None):
        if self.staged != self.live:
            waits = self.manual or self.on_trial
        elif kind == "edit":
            waits = False
        else:
            waits = self.manual or (self.has_canary and kind != "quick")
        quick = self.quick[self.staged] if quick is None else quick
        self.staged = number or self.robot.writer.pointer.staged
        assert self.staged > max(self.known)
        self.known[self.staged], self.quick[self.staged] = known, quick
        if waits:
            self.on_trial |= self.has_canary
        else:
            self.serve(self.staged)

    def serve(self, number):
        self.was_live = [old for old in (*self.was_live, self.live) if old < number]
        self.live, self.on_trial = number, False

    def expect_cancelled(self, jobs, but=()):
        for job in jobs:
            if job.status.job_id not in but:
                assert job.done.wait(60) and job.status.state == State.CANCELLED
                del self.waiting[job.status.job_id]

    def without_labels_or_lessons(self, jobs, known, undone=""):
        """A job ends with the last label of its task, which other jobs' labels may keep alive."""
        manifest = self.robot.registry.shared.staged().manifest
        alive = {x for x, quick in manifest.lessons.items() if quick.task in manifest.catalog.tasks}
        self.commit(known, "edit", quick=self.quick[self.staged] - {undone})
        self.expect_cancelled(jobs, but=alive)

    def can_train(self, job):
        ids = {label.id for label in self.known[self.staged].values()}
        return bool(self.waiting[job.status.job_id] & ids)

    @rule(things=st.lists(THINGS, min_size=1, max_size=2, unique=True), task=st.sampled_from("abc"))
    def teach(self, things, task):
        known = dict(self.known[self.staged])
        for thing in things:
            known[thing] = known.get(thing) or Label(next(self.names), next(self.ids))
        labels = {known[thing].name: thing for thing in things}
        job, _ = self.robot.scheduler.start(toy.request(task, labels, FRAMES + 1))
        self.settle()
        lesson = job.status.job_id
        for thing in things:
            known[thing] = known[thing]._replace(lessons=known[thing].lessons | {lesson})
        self.waiting[lesson] = {known[thing].id for thing in things}
        self.commit(known, "quick", quick=self.quick[self.staged] | {lesson})
        assert job.status.quick_version == self.staged

    def settle(self):
        def is_settled():
            states = sorted(job.status.state for job in self.jobs())
            return states == ([State.QUEUED] * (len(states) - 1) + [State.PAUSED])[: len(states)]

        toy.wait_until(is_settled)

    @precondition(lambda self: self.waiting)
    @rule(killed=st.booleans())
    def train(self, killed):
        jobs = self.jobs()
        self.kills[:] = [True] * killed
        self.robot.finish()
        self.paused.set()
        for job in sorted(jobs, key=lambda each: each.status.trained_version):
            expected = State.SUCCEEDED if self.can_train(job) else State.FAILED
            assert job.status.state == expected, job.status.message
            if number := job.status.trained_version:
                quick = self.quick[self.staged] - {job.status.job_id}
                self.commit(self.known[self.staged], "trained", number, quick)
        self.waiting = {}

    @precondition(lambda self: self.waiting)
    @rule(choice=CHOICE)
    def cancel(self, choice):
        job = self.jobs()[choice % len(self.waiting)]
        job.cancel("Stopped.")
        self.expect_cancelled([job])
        assert not job.status.trained_version

    @precondition(lambda self: self.waiting and all(map(self.can_train, self.jobs())))
    @rule()
    def cancel_while_the_candidate_is_checked(self):
        job = self.robot.scheduler.training_queue.waiting[0]
        assessor, checked = self.robot.registry._assessor, threading.Event()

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
        self.expect_cancelled([job])
        assert not job.status.trained_version

    @precondition(lambda self: self.known[self.staged])
    @rule(choice=CHOICE, forget=st.booleans())
    def rename_or_forget(self, choice, forget):
        jobs, known = self.jobs(), dict(self.known[self.staged])
        thing = sorted(known)[choice % len(known)]
        label = known.pop(thing)
        if forget:
            self.robot.registry.forget(label.name)
            assert all(x.label != label.id for y in self.robot.store.manifests() for x in y.holdout)
        else:
            known[thing] = label._replace(name=next(self.names))
            self.robot.registry.rename(label.name, known[thing].name)
        self.without_labels_or_lessons(jobs, known)

    @precondition(lambda self: self.known[self.staged])
    @rule(choice=CHOICE)
    def undo(self, choice):
        jobs, known = self.jobs(), self.known[self.staged]
        history = self.robot.registry.shared.staged().manifest.history
        assert {x.id for x in history} == {x for label in known.values() for x in label.lessons}
        lesson = history[choice % len(history)].id
        self.robot.registry.undo(lesson)
        left = {key: x._replace(lessons=x.lessons - {lesson}) for key, x in known.items()}
        self.without_labels_or_lessons(jobs, {k: x for k, x in left.items() if x.lessons}, lesson)

    @precondition(lambda self: len(self.known[self.staged]) < 8)
    @rule(choice=CHOICE)
    def merge(self, choice):
        known = dict(self.known[self.staged])
        new = sorted(set(range(8)) - known.keys())
        thing, name, other = new[choice % len(new)], next(self.names), str(next(FOLDERS))
        with closing(self.new_robot(other)) as theirs:
            lesson = theirs.teach("theirs", {name: thing}, count=FRAMES + 1, quick_only=True).job_id
        toy.cache_graph(self.robot.store, theirs.live().model)
        assert self.robot.registry.merge(theirs.store.path).accepted
        known[thing] = Label(name, next(self.ids), frozenset([lesson]))
        self.commit(known, "merge")

    @rule()
    def change_canaries(self):
        self.has_canary = not self.has_canary
        self.robot.registry.set_canaries(("canary",) * self.has_canary)
        self.on_trial |= self.has_canary and self.staged != self.live

    @precondition(lambda self: self.live != self.staged)
    @rule()
    def promote(self):
        self.robot.registry.promote()
        self.serve(self.staged)

    @precondition(lambda self: set(self.was_live) & set(self.robot.store.numbers()))
    @rule()
    def rollback(self):
        jobs, number = self.jobs(), max(set(self.was_live) & set(self.robot.store.numbers()))
        here, there = ({x.id for x in self.known[n].values()} for n in (self.staged, number))
        spared = [x for x in self.quick[number] if not self.waiting.get(x, here) & (there - here)]
        self.robot.registry.rollback()
        self.serve(number)
        self.staged = number
        self.expect_cancelled(jobs, but=spared)

    @precondition(lambda self: self.known[self.live])
    @rule(with_holdout=st.booleans())
    def export(self, with_holdout):
        path = self.robot.store.path.with_name(f"{next(FOLDERS)}.ebll")
        export_archive(self.robot.live(), path, with_holdout)
        model = self.robot.live().model
        # Read now, since the version may be pruned before the import.
        model = replace(model, parts={name: dict(part) for name, part in model.parts.items()})
        self.exports.append((path, model, self.known[self.live]))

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
        renumbered = {key: x._replace(id=catalog.label_id(x.name)) for key, x in known.items()}
        self.commit(renumbered, "import", quick=set())
        self.expect_cancelled(jobs)

    @precondition(lambda self: all(job.spool.spec().restarts < 3 for job in self.jobs()))
    @rule(crash=st.booleans(), without_manager=st.booleans())
    def restart(self, crash, without_manager):
        """A crash leaves the spool as it is at that moment. A command knows no `promotion`."""
        robot, saved = self.robot, self.robot.store.path.with_name("saved")
        robot.store.spool.mkdir(exist_ok=True)
        if crash:
            shutil.copytree(robot.store.spool, saved, copy_function=shutil.copy2)
        robot.close()
        if crash:
            shutil.rmtree(robot.store.spool)
            saved.replace(robot.store.spool)
        if without_manager:
            robot.values.pop("promotion", None)
        robot.open()
        self.paused.set()
        robot.scheduler.resume()
        self.settle()

    @invariant()
    def the_store_and_the_jobs_agree_with_the_model(self):
        robot, known = self.robot, self.known[self.live]
        robot.registry.tidy()
        assert (robot.live().number, robot.store.pointer().staged) == (self.live, self.staged)
        assert robot.live().model.catalog.labels == {x.id: x.name for x in known.values()}
        assert robot.frames() == {x.name: FRAMES * len(x.lessons) for x in known.values()}
        assert toy.answers(robot.store, known) == [label.name for label in known.values()]
        jobs = {job.status.job_id for job in self.jobs()}
        assert jobs == self.waiting.keys() == {path.name for path in robot.store.spool.glob("*")}

    @invariant()
    def no_robot_serves_what_was_not_released_to_it(self):
        pointer = self.robot.store.pointer()
        for name, store in self.replicas.items():
            number = pointer.for_canaries if name in pointer.canaries else pointer.live
            if not (store.exists() and store.pointer().live == number):
                self.deliver(number, store)
            is_trying = name == "canary" and self.has_canary and self.on_trial
            expected = self.staged if is_trying else self.live
            served = store.open_live()[0].manifest
            assert served.number == expected
            assert served.catalog.labels == {x.id: x.name for x in self.known[expected].values()}
            assert not any(store.blobs.holds(each.image) for each in served.holdout)

    def deliver(self, number, store):
        releases = Releases(self.robot.store)
        released = releases.offer([number])[number]
        with closing(Replica(store, lambda *x: releases.chunk(number, *x, CHUNK_BYTES))) as replica:
            replica.join(self.robot.store.id)
            replica.update(released, lambda number: None)


@pytest.mark.parametrize("runs", [4, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("promotion", ["auto", "manual"])
def test_the_robots_know_what_they_should(new_robot, monkeypatch, promotion, runs):
    kills = []

    def run_child(module, arguments, progress, *rest):
        progress("training", 0, 2)
        if kills and kills.pop():
            raise ChildLostError("The process was killed.")
        toy.run_child(module, arguments, progress, *rest)

    monkeypatch.setattr(training_step, "run_child", run_child)
    monkeypatch.setattr(transfer, "_LEAST_RESEMBLANCE", 0)
    run_state_machine_as_test(
        seed(runs + len(promotion))(lambda: Machine(new_robot, promotion, kills)),
        settings=settings(
            max_examples=runs,
            stateful_step_count=40,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
