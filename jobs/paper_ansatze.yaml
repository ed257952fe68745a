# Figure 1 of arXiv:2205.13408: the five ansatze on the Fermat quintic, then this package's own models.
# The results are in the table `models`. For the paper's own set-up, which takes hours, replace
# `steps` by `preset: paper` in `common` and keep the first five fits.
name: paper-ansatze
geometries:
  list: [fermat-quintic]
stages:
  sample: {points: 22000}
  models:
    common: {strict: false, steps: 1500}
    ricci_points: 3000
    fits:
      - {model: free}
      - {model: additive}
      - {model: elementwise}
      - {model: matrix}
      - {model: phi, inputs: patch}
      - {model: phi, symmetry: false}
      - {model: donaldson}
      - {model: algebraic, degree: 10}
