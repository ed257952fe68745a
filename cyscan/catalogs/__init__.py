"""Where geometries come from: built-in names, geometry files, PALP text and the shipped Kreuzer-Skarke sets."""
