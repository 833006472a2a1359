"""`ebll bench conditions`"""

import json

from ebll_bench.cli.common import (
    DataArgument,
)
from ebll_ros.cli.common import (
    JsonFlag,
    out,
    progress_bars,
)


def command(data: DataArgument, as_json: JsonFlag = False) -> None:
    """Count how often the conditions estimated from test photos match the data set's own."""
    from ebll_bench.conditions import measure_agreement
    from ebll_ros.sources.folders.datasets import read_dataset

    dataset = read_dataset(data)
    with progress_bars() as progress:
        found = measure_agreement(dataset.test or dataset.train, progress)
    if as_json:
        out.print(json.dumps({factor: each.model_dump() for factor, each in found.items()}))
        return
    for factor, each in found.items():
        out.print(f"{factor}: {each.agreement:.1%} of {each.frames} photos agree.")
