import csv
import io

import pytest

from ebll_ros.evaluation.reports.csv_file import to_csv
from ebll_ros.evaluation.reports.report import build_report


def rows(report):
    table = csv.DictReader(io.StringIO(to_csv(report)))
    return {(row["task"], row["factor"], row["level"]): row for row in table}


def test_figures_stay_numbers_and_empty_cells_stay_blank(awkward_report):
    table = rows(awkward_report)
    whole, empty = table['"><img src=x>', "", ""], table["茶碗", "clutter", "2"]
    assert [whole[name] for name in ("count", "accuracy", "change")] == ["2", "0.5", "-0.5"]
    assert [empty[name] for name in ("count", "accuracy", "low", "high")] == ["0", "", "", ""]
    assert table["$x$", "pixel", "3"]["source"] == "simulated"
    assert table["'=1+1", "'=1+1", "'=1+1"]["correct"] == "1"


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1"])
def test_a_spreadsheet_finds_no_formula(name):
    assert (f"'{name}", "", "") in rows(build_report([], [name], 1, "holdout"))
