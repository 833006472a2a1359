from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ebll_ros.errors import EbllError
from ebll_ros.sources.folders.label_table import list_table


@pytest.fixture
def listed(photos):
    folder = photos("0001.jpg", "sub/b.jpg")

    def read(text, encoding="utf-8"):
        (folder / "label.csv").write_bytes(text.encode(encoding))
        return list_table(folder)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file name,label\n0001.jpg,007\nsub/b.jpg,Bananë\n",
        "\ufefffile name,label\r\n0001.jpg,007\r\nsub\\b.jpg,Banane\u0308",
        "sep=;\rfile name;label\r0001.jpg;007\rsub/b.jpg;Bananë\r;\r",
        'Batch 1, by day\n\n"Label"\t"File_Name"\n"007"\t"0001.JPG"\n\nBananë\t./sub/b.jpg\n',
        ", File Name , label,note,\n0, 1 , 007 ,x,\n1,sub/b.jpg, Bananë\u00a0\n,,,,\n",
        "file name,label\n0001.jpg,007\nfile name,label\nsub/b.jpg,Bananë\n0001.jpg,007\n",
    ],
)
def test_spreadsheet_forms_read_alike(listed, text):
    photos, skipped = listed(text)
    found = [(path.name, annotation.label) for path, annotation in photos]
    assert found == [("0001.jpg", "007"), ("b.jpg", "Bananë")]
    assert not skipped


@pytest.mark.parametrize(("other", "expected"), [("3.0", ["12", "3"]), ("3.5", ["12.0", "3.5"])])
def test_a_column_of_whole_numbers_loses_its_decimal_points(listed, other, expected):
    photos, _ = listed(f"file name,label\n0001.jpg,12.0\nsub/b.jpg,{other}\n")
    assert [annotation.label for _, annotation in photos] == expected


def test_rows_and_photos_that_do_not_pair_are_named(listed):
    photos, skipped = listed("file name,label\n0001.jpg,cup\n../other.jpg,cup\nsub/b.jpg,\n")
    assert len(photos) == 1
    assert [(source.split("/")[-1], reason) for source, reason in skipped] == [
        ("label.csv, line 3", "No photo is named '../other.jpg'."),
        ("b.jpg", "It has no label in label.csv."),
    ]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("file name,label\n0001.jpg,Bananë\n", "cp1252", "save it as CSV UTF-8"),
        ("file name,label\n", "utf-16", "save it as CSV UTF-8"),
        ("0001.jpg,cup\n", "utf-8", "needs a header"),
        ("file name,label\n0001.jpg,cup, red\n", "utf-8", "line 2 has more cells"),
        ("file name,label\n0001.jpg,cup\n1,mug\n", "utf-8", "line 3.*both 'cup' and 'mug'"),
    ],
)
def test_unclear_table_is_refused(listed, text, encoding, cause):
    with pytest.raises(EbllError, match=cause):
        listed(text, encoding)


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from([*',;"\n\r\t\0 ./\\1²ë', "0001.jpg,", "label", "9" * 5000])))
def test_any_rows_give_labelled_photos_or_a_refusal(listed, pieces):
    with suppress(EbllError):
        photos, _ = listed("file name,label\n" + "".join(pieces))
        assert all(path.is_file() and annotation.label for path, annotation in photos)
