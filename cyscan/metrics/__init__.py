"""Reference metrics, the phi model and its fitting loop."""
