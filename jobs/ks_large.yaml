# Metrics on polytopes of any h11 from a file; past the limit of 64 moduli, a row is skipped and says so.
# The file is looked for beside this one, then in $CYSCAN_DATA/ks.
name: ks-large
geometries:
  kreuzer_skarke: {file: samples_h11_6_to_491.txt}
stages:
  sample: {points: 10000}
  metric: {steps: 600}
