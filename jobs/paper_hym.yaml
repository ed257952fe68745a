# Section 5.2.5 of arXiv:2205.13408: the Hermitian Yang-Mills connection on O(1, -1) over the bicubic.
# The metric and the connection are averaged over Z3 x Z3 and complex conjugation.
name: paper-hym
geometries:
  list: [paper_equation_53.json]
kahler:
  slope_zero: {bundles: [[1, -1]], length: 2}
stages:
  sample: {points: 10000}
  metric: {steps: 6000, symmetry: 18}
  hym: {bundles: [[1, -1]], steps: 15000, points: 10000}
