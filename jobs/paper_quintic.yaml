# Section 5.1 of arXiv:2205.13408: the Fermat quintic. It is so symmetric that the default is the model `algebraic`.
name: paper-quintic
geometries:
  list: [fermat-quintic]
stages:
  sample: {points: 10000}
  metric: {}
  ricci: {points: 1000}
