"""Random runs of all that an owner can do, against a plain record of what must be known."""

import random
import shutil
from collections import Counter

import pytest
import toy

from ebll_ros.jobs.job import State

FRAMES = 4


class Run:
    """What a version knows is a map from each object to its name, its ID and its frame count."""

    def __init__(self, robot, seed):
        self.robot, self.rng = robot, random.Random(seed)
        self.known = {1: {}}
        self.live = self.staged = 1
        self.was_live = []
        self.automatic = robot.values["promotion"] == "auto"
        self.names = (f"name {number}" for number in range(1000))
        self.next_id = 1
        robot.scheduler.training_queue.paused.set()

    def commit(self, known, goes_live):
        self.staged = max(self.known) + 1
        self.known[self.staged] = known
        if goes_live:
            self.serve(self.staged)

    def serve(self, number):
        self.was_live = [old for old in (*self.was_live, self.live) if old < number]
        self.live = number

    def teach(self):
        known = dict(self.known[self.staged])
        things = self.rng.sample(range(8), self.rng.randint(1, 2))
        for thing in things:
            if thing not in known:
                known[thing] = (next(self.names), self.next_id, 0)
                self.next_id += 1
            name, key, frames = known[thing]
            known[thing] = (name, key, frames + FRAMES)
        state = State.QUEUED if self.robot.scheduler.jobs() else State.PAUSED
        labels = {known[thing][0]: thing for thing in things}
        self.robot.start(self.rng.choice("abc"), labels, state, count=FRAMES + 1)
        self.commit(known, self.automatic)

    def train(self):
        jobs = self.robot.scheduler.jobs()
        self.robot.finish()
        self.robot.scheduler.training_queue.paused.set()
        for job in jobs:
            if "has been forgotten" not in job.status.message:
                assert job.status.trained_version, job.status.message
                self.commit(self.known[self.staged], self.automatic)

    def cancel(self):
        if jobs := self.robot.scheduler.jobs():
            job = self.rng.choice(jobs)
            job.cancel("Stopped.")
            job.done.wait()

    def edit(self, forget):
        if known := dict(self.known[self.staged]):
            thing = self.rng.choice(sorted(known))
            name, key, frames = known.pop(thing)
            if forget:
                self.robot.registry.forget(name)
            else:
                known[thing] = (next(self.names), key, frames)
                self.robot.registry.rename(name, known[thing][0])
            self.commit(known, self.automatic or self.live == self.staged)

    def rename(self):
        self.edit(forget=False)

    def forget(self):
        self.edit(forget=True)

    def promote(self):
        if self.live != self.staged:
            self.robot.registry.promote()
            self.serve(self.staged)

    def rollback(self):
        if kept := [number for number in self.was_live if number in self.robot.store.numbers()]:
            self.robot.registry.rollback()
            self.serve(kept[-1])
            self.staged = self.live
            toy.wait_until(lambda: not self.robot.scheduler.jobs())

    def restart(self):
        """As after a kill, which leaves the spool as it is. A job is resumed only three times."""
        robot, saved = self.robot, self.robot.store.path.with_name("saved")
        if any(job.spool.order().restarts == 3 for job in robot.scheduler.jobs()):
            return
        robot.store.spool.mkdir(exist_ok=True)
        shutil.copytree(robot.store.spool, saved)
        robot.close()
        saved.replace(robot.store.spool)
        robot.open()
        robot.scheduler.training_queue.paused.set()
        robot.scheduler.resume()
        waiting = (State.PAUSED, State.QUEUED)
        toy.wait_until(lambda: all(job.status.state in waiting for job in robot.scheduler.jobs()))

    def check(self):
        robot, known = self.robot, self.known[self.live]
        robot.registry.tidy()
        assert (robot.live().number, robot.store.pointer().staged) == (self.live, self.staged)
        assert robot.live().model.catalog.labels == {key: name for name, key, _ in known.values()}
        assert robot.frames() == {name: frames for name, _, frames in known.values()}
        if known:
            assert toy.answers(robot.store, known) == [name for name, _, _ in known.values()]
        assert len(list(robot.store.spool.glob("*"))) == len(robot.scheduler.jobs())


STEPS = Counter(teach=6, train=3, cancel=1, rename=2, forget=2, promote=2, rollback=2, restart=2)
# Seed 5 resumes a job whose quick version is old enough to be pruned.
SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_robot_knows_what_it_should(new_robot, seed):
    run = Run(new_robot(promotion=["auto", "manual"][seed % 2], keep_versions=6), seed)
    for step in run.rng.choices(list(STEPS.elements()), k=50):
        print(step)
        getattr(run, step)()
        run.check()
