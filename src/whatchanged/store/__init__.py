"""The store of finished and half-finished work, which jobs share and resume from. It is only a cache."""

from whatchanged.store.entries import Entry, Store, open_store

__all__ = ["Entry", "Store", "open_store"]
