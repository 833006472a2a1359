"""What the canaries and the other robots are given, across changes, restarts and damage."""

import pytest

from ebll_ros.store.files import Record
from ebll_ros.store.fleet_record import FleetRecord

CANARIES = ("robot1",)


class EarlierPointer(Record):
    """The pointer as earlier releases wrote it. They kept the canaries in the fleet's record."""

    live: int
    staged: int
    newest: int
    earlier: tuple[int, ...]
    swaps: int
    rollbacks: int
    next_label: int
    next_task: int


def released(robot):
    pointer = robot.store.pointer()
    return pointer.live, pointer.for_canaries


@pytest.fixture
def on_trial(taught):
    """The quick version 6 is live, and the canary serves the trained version 7."""
    taught.registry.set_canaries(CANARIES)
    taught.teach("hall", {"key": 4})
    return taught


def test_with_canaries_only_trained_versions_and_what_follows_them_wait(on_trial):
    assert released(on_trial) == (6, 7)
    assert not on_trial.registry.rename("cup", "mug").live
    assert released(on_trial) == (6, 8)
    on_trial.registry.promote()
    assert on_trial.registry.rename("mug", "cup").live
    assert released(on_trial) == (9, 9)


def test_a_canarys_version_awaits_promotion_also_once_there_are_no_canaries(on_trial):
    on_trial.registry.set_canaries(())
    assert not on_trial.registry.rename("cup", "mug").live
    assert released(on_trial) == (6, 6)
    on_trial.registry.promote()
    assert on_trial.registry.rename("mug", "cup").live


def test_a_lesson_with_no_manager_running_goes_to_the_canaries_too(on_trial):
    on_trial.close()
    on_trial.open()
    assert "awaits promotion" in on_trial.teach("shelf", {"hat": 5}).message
    assert released(on_trial) == (6, 9)


def test_manual_promotion_also_holds_while_no_manager_runs(new_robot):
    robot = new_robot(promotion="manual")
    robot.registry.remember_promotion()
    robot.close()
    del robot.values["promotion"]
    robot.open()
    assert "awaits promotion" in robot.teach("shelf", {"hat": 5}).message
    assert released(robot) == (1, 1)


@pytest.mark.parametrize(("canaries", "versions"), [(CANARIES, (6, 7)), ((), (6, 6))])
def test_a_store_of_an_earlier_release_releases_the_same_versions(on_trial, canaries, versions):
    store = on_trial.store
    on_trial.close()
    earlier = EarlierPointer.read(store.pointer_file)
    earlier.write(store.pointer_file)
    FleetRecord(canaries=canaries).write(store.fleet_file)
    on_trial.open()
    assert (released(on_trial), store.pointer().canaries) == (versions, canaries)
    assert EarlierPointer.read(store.pointer_file) == earlier


def test_the_fleets_record_names_the_canaries_only_for_a_pointer_that_is_lost(taught):
    FleetRecord(canaries=CANARIES).write(taught.store.fleet_file)
    taught.registry.recover()
    assert taught.store.pointer().canaries == ()
    taught.store.spare_pointer_file.unlink()
    taught.store.pointer_file.write_bytes(b"damaged")
    taught.registry.recover()
    assert taught.store.pointer().canaries == CANARIES


def test_a_damaged_pointer_does_not_release_the_canaries_version(on_trial):
    before = released(on_trial)
    on_trial.store.pointer_file.write_bytes(b"damaged")
    assert on_trial.live().number == before[0] != before[1]
    on_trial.registry.recover()
    assert released(on_trial) == before
