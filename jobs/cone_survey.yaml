# Metrics across the Kahler cones of three manifolds, for `cyscan report`.
name: cone-survey
geometries:
  list: [bicubic, "ks:3:20", "ks:2:25"]
kahler: {grid: 16}
stages:
  sample: {points: 10000}
  metric: {steps: 500}
  ricci: {points: 1000}
