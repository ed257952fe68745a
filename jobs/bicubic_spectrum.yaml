# The first eigenvalues of the Laplacian at unit volume, across the Kahler cone of a random bicubic.
name: bicubic-spectrum
geometries:
  list: [bicubic]
kahler:
  line: {from: [1, 5], to: [5, 1], count: 9}
stages:
  sample: {points: 20000}
  metric: {steps: 1000}
  spectrum: {count: 20, basis: 600, points: 60000}
