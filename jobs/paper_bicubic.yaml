# Section 5.2 of arXiv:2205.13408: the bicubic at the seven Kahler points of its table 2, with volumes and slopes.
# The geometry is its equation 53, with x3, x4, x5 for y0, y1, y2. The last term there repeats the one before; with x2
# for x1, as here, the polynomial has the symmetry Z3 x Z3.
name: paper-bicubic
geometries:
  list: [paper_equation_53.json]
kahler:
  slope_zero:
    bundles: &bundles [[1, -1], [1, -2], [1, -3], [1, -4], [2, -3], [3, -4], [3, -5]]
    length: 2
stages:
  metric: {steps: 1000}
  volume: {points: 300000}
  slopes: {points: 300000, bundles: *bundles}
