# Exact topology of all 6,472 polytopes with h11 up to 5.
name: ks-topology
geometries:
  kreuzer_skarke: {h11: [1, 2, 3, 4, 5]}
stages:
  topology: {}
