import pytest

from ebll_ros.errors import EbllError
from ebll_ros.store.catalog import Catalog, Task, clean_name


def test_both_unicode_spellings_are_one_label():
    catalog = Catalog().taught("a", ["Banane\u0308 (ripe)"]).taught("b", [" Banan\u00eb (ripe) "])
    assert catalog.labels == {1: "Banan\u00eb (ripe)"}
    assert [task.labels for task in catalog.tasks.values()] == [(1,), (1,)]


def test_a_pasted_no_break_space_is_a_space():
    assert clean_name("red\u00a0cup\u202f", "label") == "red cup"


@pytest.mark.parametrize(
    ("name", "cause"),
    [(" ", "empty"), ("x" * 201, "limit is 200"), ("a\nb", "control"), ("\udcff", "not Unicode")],
)
def test_names_that_are_refused(name, cause):
    with pytest.raises(EbllError, match=cause):
        clean_name(name, "label")


def test_a_forgotten_id_is_not_given_again():
    catalog = Catalog().taught("a", ["cup"]).taught("b", ["pen"]).without(2).taught("b", ["pen"])
    assert catalog.labels == {1: "cup", 3: "pen"}
    assert catalog.tasks == {1: Task(name="a", labels=(1,)), 3: Task(name="b", labels=(3,))}


def test_renaming():
    catalog = Catalog().taught("a", ["cup", "pen"])
    assert catalog.renamed("cup", "mug").labels == {1: "mug", 2: "pen"}
    with pytest.raises(EbllError, match="already a label named 'pen'"):
        catalog.renamed("cup", "pen")
    with pytest.raises(EbllError, match="Did you mean 'cup'"):
        catalog.renamed("cupp", "mug")


def test_a_task_that_is_named_after_its_only_label_is_renamed_with_it():
    catalog = Catalog().taught("cup", ["cup"]).taught("pen", ["pen", "ink"]).taught("desk", ["cup"])
    assert catalog.renamed("cup", "mug").task_names() == ["mug", "pen", "desk"]
    assert catalog.renamed("pen", "biro").tasks == catalog.tasks
    assert catalog.renamed("cup", "desk").tasks == catalog.tasks
