# `make demo`: three Kreuzer-Skarke polytopes, three points of each Kahler cone, and a metric at each point.
name: quickstart
seed: 0
geometries:
  kreuzer_skarke: {h11: 2, limit: 3}
kahler: {grid: 3}
stages:
  topology: {}
  sample: {points: 20000}
  metric: {steps: 800}
