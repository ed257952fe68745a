"""The built-in stages. Each module lists its own in `STAGES`, and imports heavy libraries only when one runs."""
