# On every polytope with h11 up to 4, (volume_ratio - 1) / volume_ratio_err must scatter as a unit normal.
name: check-ks-volumes
geometries:
  kreuzer_skarke: {h11: [1, 2, 3, 4]}
stages:
  sample: {points: 10000}
