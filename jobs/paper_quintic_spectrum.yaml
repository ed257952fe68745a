# The first five levels of the Laplacian on the Fermat quintic.
name: paper-quintic-spectrum
geometries:
  list: [fermat-quintic]
stages:
  metric: {steps: 1000}
  spectrum: {count: 135}
