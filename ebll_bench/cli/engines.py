"""`ebll bench engines`"""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    open_version,
    out,
    overrides,
    print_table,
    progress_bars,
    warn,
)


def command(
    store: Annotated[
        Path | None,
        typer.Option(
            help="Use this store's live network and its frames.",
            show_default="random weights and drawn objects",
        ),
    ] = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Build each inference engine, check it against fp32 and time it. Needs no ROS or network."""
    from ebll_bench.engines import drawn_store, measure_engines
    from ebll_ros.engines.machine import cpu_name, gpu_name
    from ebll_ros.engines.plans import plans_for
    from ebll_ros.settings.model import RANDOM, ModelSettings
    from ebll_ros.settings.serving import EngineSettings
    from ebll_ros.store.store import Store

    values = overrides(settings, EngineSettings, *(() if store else (ModelSettings,)))
    engine = EngineSettings.pick(values)
    plans_for(engine)  # Raises now if this machine cannot run the engine that is asked for.
    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="ebll-") as scratch:
        used = Store(store) if store else drawn_store(Path(scratch, "store"), values, progress)
        version = open_version(used)
        results = measure_engines(used, version.model, engine, Path(scratch), progress)
    shape = version.manifest.architecture
    if as_json:
        setup = {"backbone": shape.backbone, "image_size": shape.image_size}
        machine = {"cpu": cpu_name(), "gpu": gpu_name(), "threads": engine.threads}
        out.print(json.dumps({**setup, **machine, "engines": [x._asdict() for x in results]}))
        return
    out.print(
        f"{shape.backbone} at {shape.image_size} px. {cpu_name()}, threads: {engine.threads}. "
        f"{gpu_name() or 'No GPU'}."
    )
    print_table(
        ("Engine", "ms a frame", "Features from fp32", "Seconds to build and check"),
        (
            (x.engine, f"{x.milliseconds:.2f}", f"{x.feature_error:.2%}", x.trial_seconds)
            for x in results
            if x.milliseconds is not None
        ),
    )
    warn(f"{x.engine} would not be chosen. {x.fault}" for x in results if x.fault)
    if not store and values.get("weights", RANDOM) == RANDOM:
        out.print("Random weights magnify rounding errors. To judge those, give --store.")
