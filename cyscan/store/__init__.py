"""The on-disk format, which docs/store.md describes. The only importer of Zarr."""
