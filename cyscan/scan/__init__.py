"""Jobs, plans, stages and the actors that run them. The only importer of Ray and MLflow."""
