"""The store: a folder that holds the versions of a model.

A version is a manifest (`manifest.py`) that lists blobs (`blobs.py`), and one small pointer file
says who serves which version (`rollout.py`). `store.py` reads a store, `writer.py` changes it, and
`pruning.py` deletes old versions.
"""
