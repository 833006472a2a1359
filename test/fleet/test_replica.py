"""A replica that fetches from a workstation's store in this process, over a link that can fail."""

from contextlib import closing

import pytest
import toy

from ebll_ros.engines.autotune.samples import can_calibrate
from ebll_ros.errors import EbllError
from ebll_ros.fleet import replica
from ebll_ros.fleet.releases import Releases
from ebll_ros.fleet.replica import Replica
from ebll_ros.store.downloads import Chunk, TooLargeError
from ebll_ros.store.files import DamagedError, StoreError
from ebll_ros.store.fleet_record import FleetRecord, RobotContact
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

OTHER_ID = "11111111-1111-1111-1111-111111111111"


class CutError(Exception):
    pass


class Link:
    """`tamper` sees each chunk, and may change it or raise."""

    def __init__(self, workstation, path):
        self.workstation, self.store = workstation, Store(path)
        self.releases, self.chunks = Releases(workstation.store), []
        self.tamper = lambda digest, chunk: chunk

    def fetch(self, digest, offset):
        chunk = self.tamper(digest, self.releases.chunk(self.version, digest, offset, 2000))
        self.chunks.append((digest, offset, len(chunk.data)))
        return chunk

    def sync(self, prepare=lambda number: None, verify=False):
        """As a replica node that has just started. Gives the bytes that were sent."""
        live, self.chunks = self.workstation.store.pointer().live, []
        self.version = live
        with closing(Replica(self.store, self.fetch)) as copy:
            copy.join(self.workstation.store.id)
            copy.update(self.releases.offer([live])[live], prepare, verify)
        return sum(size for *_, size in self.chunks)


@pytest.fixture
def link(taught, tmp_path):
    return Link(taught, tmp_path / "replica")


def test_a_replica_follows_lessons_and_rollbacks_and_fetches_only_what_it_lacks(taught, link):
    link.sync()
    assert toy.answers(link.store, [1, 2, 3]) == ["cup", "bowl", "pen"]
    assert link.store.id == taught.store.id and link.sync() == 0

    taught.registry.rename("cup", "mug")
    link.sync()
    assert {digest for digest, *_ in link.chunks} == {
        link.releases.offer([6])[6].manifest,
        taught.live().manifest.report,
    }
    for index in range(4):
        taught.teach(f"task {index}", {f"thing {index}": 10 + index})
        link.sync()
    assert len(link.store.numbers()) == 3
    taught.registry.rollback(3)
    link.sync()
    assert link.store.pointer().live == 3
    assert toy.answers(link.store, [1, 2]) == ["cup", "bowl"]


def test_quick_versions_leave_the_summed_statistics_alone_until_many_have_piled_up(taught):
    sums = []
    for index in range(18):
        taught.teach(f"task {index}", {f"thing {index}": 10 + index}, quick_only=True)
        sums.append(taught.live().manifest.statistics)
    assert len(set(sums[:16])) == 1 and sums[15] != sums[16] == sums[17]
    assert toy.answers(taught.store, [1, 10, 27]) == ["cup", "thing 0", "thing 17"]


def test_a_transfer_that_is_cut_anywhere_resumes_and_the_old_version_serves_meanwhile(taught, link):
    link.sync()
    taught.teach("hall", {"key": 4})
    fetched = []

    def cut_after_one(digest, chunk):
        if link.chunks:
            raise CutError
        return chunk

    link.tamper = cut_after_one
    while link.store.pointer().live == 5:
        assert toy.answers(link.store, [3]) == ["pen"]
        try:
            link.sync()
        except CutError:
            assert link.store.numbers() == [5]
        fetched += link.chunks
    assert len(set(fetched)) == len(fetched) > 10 and any(offset for _, offset, _ in fetched)
    assert toy.answers(link.store, [4]) == ["key"]
    assert not list(link.store.incoming.iterdir())


def test_a_blob_that_arrives_damaged_is_fetched_again_and_never_stored(taught, link):
    link.sync()
    taught.teach("hall", {"key": 4})
    victim, times = taught.live().manifest.statistics, [99]

    def flip(digest, chunk):
        if digest == victim and times[0]:
            times[0] -= 1
            return chunk._replace(data=bytes([chunk.data[0] ^ 1]) + chunk.data[1:])
        return chunk

    link.tamper = flip
    with pytest.raises(DamagedError, match="arrived damaged"):
        link.sync()
    assert link.store.pointer().live == 5 and not link.store.blobs.holds(victim)
    times[0] = 1
    link.sync()
    assert toy.answers(link.store, [4]) == ["key"]


@pytest.mark.parametrize(
    "pattern",
    ["*/" + "?" * 64, "cache/*/graph/*", "versions/*", "live.json", "store.json", "replica.json"],
)
def test_whatever_is_damaged_on_the_robot_is_mended(taught, link, pattern):
    link.sync()
    for path in link.store.path.glob(pattern):
        path.write_bytes(b"damaged")
    link.sync(verify=True)
    assert link.store.open_live()[1] == [] and link.store.id == taught.store.id
    assert toy.answers(link.store, [1, 3]) == ["cup", "pen"]


def test_the_workstation_never_sends_a_damaged_blob(taught, link):
    manifest = taught.live().manifest
    (taught.store.blobs.folder / manifest.parts["network.0"]).write_bytes(b"its spare is good")
    (taught.store.blobs.folder / manifest.holdout[0].image).unlink()
    link.sync()
    assert toy.answers(link.store, [1]) == ["cup"]
    (taught.store.blobs.folder / manifest.statistics).write_bytes(b"it has no spare")
    with pytest.raises(DamagedError):
        link.releases.chunk(5, manifest.statistics, 0, 2000)


def test_only_the_blobs_of_released_versions_are_sent(taught, link):
    link.releases.offer([5])
    picture = taught.live().manifest.holdout[0].image
    for name in (taught.store.version(3).manifest.statistics, picture, "../store.json", ""):
        with pytest.raises(EbllError, match="in no version that is released"):
            link.releases.chunk(5, name, 0, 2000)


def test_a_robot_gets_ranges_for_int8_and_loses_the_pictures_that_it_held(taught, link):
    link.sync()
    pictures = {each.image for each in taught.live().manifest.holdout}
    assert pictures and not pictures & {path.name for path in link.store.path.rglob("*")}
    assert can_calibrate(link.store, link.store.open_live()[0].model)
    for digest in pictures:
        link.store.blobs.put(taught.store.blobs.get(digest))
    Replica(link.store, link.fetch).close()
    assert not any(map(link.store.blobs.holds, pictures))


def test_a_superseded_version_stays_on_offer_only_for_a_robot_that_is_fetching_it(taught, link):
    old = link.releases.offer([3, 4])
    link.releases.chunk(3, old[3].manifest, 0, 10)
    link.releases.offer([5], superseded=[3, 4])
    assert link.releases.chunk(3, old[3].manifest, 10, 10).data
    with pytest.raises(EbllError, match="in no version that is released"):
        link.releases.chunk(4, old[4].manifest, 0, 10)
    link.releases.offer([5], superseded=[])
    with pytest.raises(EbllError, match="in no version that is released"):
        link.releases.chunk(3, old[3].manifest, 20, 10)


def test_a_version_that_the_classifier_cannot_load_does_not_go_live(taught, link):
    link.sync()
    taught.teach("hall", {"key": 4})

    def refuse(number):
        raise EbllError("Out of memory.")

    with pytest.raises(EbllError, match="Out of memory"):
        link.sync(refuse)
    assert link.store.pointer().live == 5
    link.sync()
    assert link.store.pointer().live == 7


def test_a_number_that_a_restored_workstation_uses_again_is_replaced(taught, link):
    link.sync()
    swaps, manifest = link.store.pointer().swaps, taught.live().manifest
    catalog = manifest.catalog.renamed("cup", "mug")
    taught.writer.add(manifest.model_copy(update={"catalog": catalog}))
    link.releases = Releases(taught.store)
    link.sync()
    assert toy.answers(link.store, [1]) == ["mug"] and link.store.pointer().swaps > swaps


def test_blobs_and_versions_past_the_limits_are_refused_at_once(taught, link, monkeypatch):
    link.tamper = lambda digest, chunk: Chunk(2**31, chunk.data)
    with pytest.raises(TooLargeError, match="2,147,483,648 bytes, and the limit is 67,108,864"):
        link.sync()
    assert len(link.chunks) == 1

    statistics = taught.live().manifest.statistics
    link.tamper = lambda digest, chunk: Chunk(2**31, chunk.data) if digest == statistics else chunk
    with pytest.raises(TooLargeError, match="the limit is 1,073,741,824"):
        link.sync()
    link.tamper = lambda digest, chunk: chunk
    monkeypatch.setattr(replica, "MAX_ARCHIVE_BYTES", 10_000)
    with pytest.raises(TooLargeError, match="Version 5 is refused"):
        link.sync()
    assert not link.store.exists() and not list(link.store.incoming.iterdir())


def test_a_replica_follows_only_the_store_that_it_first_joined_or_was_told(taught, link, tmp_path):
    link.sync()
    with (
        closing(Replica(link.store, link.fetch)) as copy,
        pytest.raises(EbllError, match="follows"),
    ):
        copy.join(OTHER_ID)
    with pytest.raises(StoreError, match="store_id asks for"):
        Replica(link.store, link.fetch, OTHER_ID)
    told = Replica(Store(tmp_path / "told"), link.fetch, OTHER_ID)
    with closing(told), pytest.raises(EbllError, match=f"follows {OTHER_ID}"):
        told.join(taught.store.id)


def test_a_replica_and_a_store_of_its_own_are_never_taken_for_each_other(taught, link):
    link.sync()
    with pytest.raises(StoreError, match="is a robot's replica"):
        Writer(link.store)
    with pytest.raises(StoreError, match="store of its own"):
        Replica(taught.store, link.fetch)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_lesson_that_keeps_the_network_comes_as_a_patch_or_whole_without_it(
    taught, link, is_lost
):
    robots = {"robot1": RobotContact(time=0, version=1, engine="")}
    FleetRecord(robots=robots).write(taught.store.fleet_file)
    link.sync()
    graph = link.releases.offer([5])[5].graph
    taught.teach("hall", {"key": 4}, method="frozen")
    manifest = taught.live().manifest
    patch = manifest.patches[manifest.statistics].blob
    if is_lost:
        (taught.store.blobs.folder / patch).unlink()
    link.sync()
    fetched = {digest for digest, *_ in link.chunks}
    assert patch in fetched and graph not in fetched
    assert (manifest.statistics in fetched) == is_lost
    assert toy.answers(link.store, [1, 2, 3, 4]) == ["cup", "bowl", "pen", "key"]
    assert not list(link.store.incoming.iterdir())
