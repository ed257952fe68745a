# The Dwork quintic up to its conifold point at psi = 1, where the row is flagged as singular.
name: dwork-line
geometries:
  list: [dwork-quintic]
complex_structure: {parameter: psi, line: {from: 0, to: 1, count: 5}}
stages:
  metric: {steps: 1000}
