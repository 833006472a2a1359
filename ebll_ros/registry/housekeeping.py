"""Keeps a store within its limits of versions and disk space."""

from ebll_ros.engines.graph import prune_cache
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.store.files import DamagedError
from ebll_ros.store.pruning import keep_spares, prune
from ebll_ros.store.spool import spools
from ebll_ros.store.store import Store
from ebll_ros.store.version import network_key
from ebll_ros.store.writer import Writer


def prune_store(writer: Writer, settings: RegistrySettings) -> None:
    """Delete old versions and their compiled engines, and renew the spare copies."""
    store, pointer = writer.store, writer.pointer
    prune(writer, settings.keep_versions, settings.disk_budget_mb * 10**6, _needed_by_jobs(store))
    recent = {pointer.live, pointer.staged, *pointer.earlier[-1:]}.intersection(store.numbers())
    prune_cache(store, {network_key(store.version(number).manifest) for number in recent})
    keep_spares(writer)


def _needed_by_jobs(store: Store) -> list[int]:
    """The versions that a resumed job would make again, were they not there to show it is done."""
    needed = []
    for spool in spools(store):
        if batches := spool.batches():
            newest_quick = f"{spool.job}:{batches[-1]}"
            try:
                versions = spool.versions()
            except DamagedError:
                # The job has just ended, or has lost its record and cannot be resumed.
                continue
            needed += [
                each.number
                for each in versions
                if each.origin.kind == "trained" or each.origin.submission == newest_quick
            ]
    return needed
