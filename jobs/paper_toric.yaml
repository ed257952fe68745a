# Section 5.3 of arXiv:2205.13408: the rays of its equation 59 at t = (1, 1), with random coefficients.
name: paper-toric
geometries:
  list:
    - name: paper-toric
      rays: [[-1, -1, -1, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0], [2, 0, 0, -1], [1, 0, 0, 0]]
      cones: [[0, 1, 2, 3], [0, 1, 2, 5], [0, 1, 3, 5], [1, 2, 3, 5], [0, 2, 3, 4], [0, 2, 4, 5], [0, 3, 4, 5], [2, 3, 4, 5]]
      kahler_divisor: [0, 1, 0, 1, 0, 0]
stages:
  metric: {steps: 13000}
  volume: {points: 300000}
  ricci: {points: 4000}
