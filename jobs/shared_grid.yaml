# 64 metrics over the bicubic's Kahler cone from one network. Each row is still checked on its own.
name: shared-grid
geometries:
  list: [bicubic]
kahler: &region
  line: {from: [3, 1], to: [1, 3], count: 64}
stages:
  sample: {points: 10000}
  metric:
    steps: 0
    start: {kahler: *region, steps: 11000}
