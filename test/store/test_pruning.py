import toy

from ebll_ros.store.pruning import prune


def test_the_oldest_go_with_the_files_that_only_they_use(taught):
    prune(taught.writer, 2, 10**9)
    store = taught.store
    assert store.numbers() == [4, 5]
    used = {digest for manifest in store.manifests() for digest in manifest.blobs()}
    assert {path.name for path in store.blobs.folder.iterdir()} == used


def test_no_budget_removes_the_live_version_or_one_in_use(taught):
    held = taught.store.version(2)
    prune(taught.writer, 20, 1)
    assert taught.store.numbers() == [2, 5] and held.verify() == []
    del held
    prune(taught.writer, 20, 1)
    assert taught.store.numbers() == [5]
    assert toy.answers(taught.store, [1, 3]) == ["cup", "pen"]


def test_a_rename_shares_every_array_with_its_parent(taught):
    before = taught.live().manifest
    taught.registry.rename("cup", "mug")
    after = taught.live().manifest
    assert after.blobs() - before.blobs() == {after.report}


def test_the_images_of_a_forgotten_label_go_with_the_last_version_that_knew_it(taught):
    images = [each.image for each in taught.live().manifest.holdout if each.label == 3]
    taught.registry.forget("pen")
    prune(taught.writer, 1, 10**9)
    assert images and not any(list(taught.store.path.rglob(image)) for image in images)
