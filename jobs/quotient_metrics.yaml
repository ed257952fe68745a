# From a CICY's number to its smooth free quotients, and on to their Ricci-flat metrics and spectra.
# The results are in the table `quotient_metrics`. This is the bicubic; without the list, use `list: [bicubic]`.
name: quotient-metrics
geometries:
  cicy: {numbers: [7884]}
stages:
  quotient_metrics: {steps: 1000, points: 20000, spectrum: {count: 10, basis: 200, points: 30000}}
