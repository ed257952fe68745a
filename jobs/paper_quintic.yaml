# Section 5.1 of arXiv:2205.13408: the Fermat quintic, here with the potential of Headrick and Nassar.
name: paper-quintic
geometries:
  list: [fermat-quintic]
stages:
  sample: {points: 20000}
  metric: {model: algebraic, degree: 11}
  ricci: {points: 3000}
