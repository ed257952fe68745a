# Section 5.2.5 of arXiv:2205.13408: the Hermitian Yang-Mills connection on O(1, -1) over the bicubic.
# The metric and the connection use its symmetries, Z3 x Z3 and complex conjugation.
name: paper-hym
geometries:
  list: [paper_equation_53.json]
kahler:
  slope_zero: {bundles: [[1, -1]], length: 2}
stages:
  sample: {points: 10000}
  metric: {steps: 2000}
  hym: {bundles: [[1, -1]], steps: 5000, points: 10000}
