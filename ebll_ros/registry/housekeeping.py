"""Keeps a store within its limits of versions and disk space."""

import logging

from ebll_ros.engines.graph import prune_cache
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.store.files import DamagedError
from ebll_ros.store.pruning import keep_spares, prune
from ebll_ros.store.spool import spools
from ebll_ros.store.store import Store
from ebll_ros.store.version import graph_key, network_key
from ebll_ros.store.writer import Writer

log = logging.getLogger(__name__)


class Housekeeper:
    """`error` says why the last `tidy` failed, if it did."""

    def __init__(
        self, shared: SharedWriter, evaluator: Evaluator, settings: RegistrySettings
    ) -> None:
        self._shared = shared
        self._evaluator = evaluator
        self._settings = settings
        self.error = ""

    def tidy(self) -> None:
        """Prune the store and the caches. A failure undoes nothing, so it is only logged.

        While a candidate is being built, no manifest names its blobs yet, so this does nothing.
        """
        with self._shared.lock:
            if self._shared.is_working:
                return
            try:
                prune_store(self._shared.writer, self._settings)
                if self._shared.store.exists():
                    self._prune_features()
            except (EbllError, OSError) as error:
                self.error = f"Pruning failed: {error}"
                log.warning("%s", self.error)
            else:
                self.error = ""

    def _prune_features(self) -> None:
        """Keep those of the holdout and of the jobs' frames, and save the holdout's."""
        staged = self._shared.staged()
        holdout = {sample.image for sample in staged.manifest.holdout}
        spooled = {image for spool in spools(self._shared.store) for image in spool.image_digests()}
        self._evaluator.keep_only(staged.model, holdout | spooled)
        self._evaluator.cache(staged.model).save(holdout)


def prune_store(writer: Writer, settings: RegistrySettings) -> None:
    """Delete old versions and their compiled engines, and renew the spare copies."""
    store = writer.store
    pointer = writer.pointer
    budget_bytes = settings.disk_budget_mb * 10**6
    prune(writer, settings.keep_versions, budget_bytes, _needed_by_jobs(store))
    recent = {pointer.live, pointer.staged, *pointer.earlier[-1:]}.intersection(store.numbers())
    manifests = [store.version(number).manifest for number in recent]
    prune_cache(store, {key(each) for each in manifests for key in (graph_key, network_key)})
    keep_spares(writer)


def _needed_by_jobs(store: Store) -> list[int]:
    """The versions that a resumed job would make again, were they not there to show it is done."""
    needed = []
    for spool in spools(store):
        batches = spool.batches()
        if not batches:
            continue
        try:
            versions = spool.versions()
        except DamagedError:
            # The job has just ended, or has lost its record and cannot be resumed.
            continue
        # Only the newest batch is submitted again, but a training with any method may be.
        newest_batch = f"{spool.job}:{batches[-1]}"
        for manifest in versions:
            if manifest.origin.method or manifest.origin.submission == newest_batch:
                needed.append(manifest.number)
    return needed
