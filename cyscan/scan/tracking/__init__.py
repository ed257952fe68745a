"""MLflow: a view of the store, filled by the driver and searched by users."""
