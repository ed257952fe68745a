# Metrics on the first 20 CICYs of numpy.random.default_rng(0).permutation(7890) + 1.
name: cicy-metrics
stages:
  sample: {points: 20000}
  metric: {seconds: 60}
geometries:
  cicy:
    numbers: [
      426, 786, 1901, 2852, 3230, 3794, 4111, 4228, 4454, 4717, 4945, 5832, 6202, 6524, 6539, 6624, 6651, 7048, 7540,
      7742
    ]
