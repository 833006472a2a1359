"""Builds a new store's first network, in a child process so that the manager needs no torch."""

from ebll_ros.child import child_main
from ebll_ros.engines.export import export_graph
from ebll_ros.engines.graph import save_graph
from ebll_ros.model.create import new_model
from ebll_ros.progress import Progress
from ebll_ros.settings.model import ModelSettings
from ebll_ros.store.manifest import Manifest, Origin
from ebll_ros.store.store import Store


def draft_first_version(arguments: list[str], progress: Progress) -> None:
    """Writes the blobs, and a manifest that the registry completes and commits."""
    store, settings = Store(arguments[0]), ModelSettings.model_validate_json(arguments[1])
    progress("loading the backbone", 0, 2)
    model = new_model(settings)
    progress("loading the backbone", 1, 2)
    save_graph(store, model, export_graph(model))
    Manifest(
        origin=Origin(kind="initial"),
        founding=settings.model_dump(mode="json"),
        architecture=model.architecture,
        catalog=model.catalog,
        parts={name: store.blobs.put_arrays(arrays) for name, arrays in model.parts.items()},
        statistics=store.blobs.put_arrays(model.statistics.to_arrays()),
    ).write(store.initial_manifest_file)
    progress("loading the backbone", 2, 2)


if __name__ == "__main__":
    child_main(draft_first_version)
