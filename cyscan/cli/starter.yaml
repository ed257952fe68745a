# A cyscan job: geometries, Kahler classes on each, and what to compute there.
# As it stands it fits six rough metrics. Run a larger job into the same --out, and only what is new is computed.

seed: 0  # draws the coefficients of the equations, the points and the networks' first weights

geometries:  # one of these
  kreuzer_skarke: {h11: 2, limit: 3}  # h11 from 1 to 5, or a list of those; without a limit, all of them
  # kreuzer_skarke: {h11: [2, 3], triangulations: all}
  # list: [fermat-quintic, bicubic, "[[3, 3]]", "weights:1,1,1,6,9"]  # or the names of geometry files
  # cicy: {numbers: [7862, 7884]}  # after `cyscan data fetch`
  # rows: chosen.parquet  # rows of an earlier study, from `cyscan query DIR --where ... --out chosen.parquet`

kahler:  # one of these; without any, the tip of the stretched Kahler cone
  grid: 2  # the tip, and further classes of the same volume
  # points: [[1, 1], [1, 2]]
  # line: {from: [1, 1], to: [1, 3], count: 5}

stages:  # any of these; each brings in those that it needs
  topology: {}
  sample: {points: 10000}  # on which each metric is measured
  metric: {steps: 500}  # more steps give a lower sigma; the default is 3000
  # ricci: {}
  # spectrum: {count: 10, where: "sigma < 0.1"}  # any stage takes a `where`
  # slopes: {bundles: [[1, -1]]}
  # hym: {bundles: [[1, -1]]}  # at classes where the slope is zero
  # quotients: {groups: [Z2, Z3]}  # on CICYs
  # quotient_metrics: {steps: 1000}
