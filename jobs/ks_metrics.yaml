# A metric at the tip of the stretched Kahler cone of each of the 36 polytopes with h11 = 2.
name: ks-metrics
geometries:
  kreuzer_skarke: {h11: 2}
kahler: tip
stages:
  metric: {seconds: 10}
