# Exact topology of all 7,890 CICYs. A row fails if its Euler or Hodge numbers differ from the list's.
# The list comes with `cyscan data fetch`.
name: cicy-topology
geometries:
  cicy: {list: original}
stages:
  topology: {}
