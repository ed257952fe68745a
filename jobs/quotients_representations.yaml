# Free quotients on the representations of each CICY, within `depth` splits or contractions by P1 and P2.
# A matrix whose indices allow no group costs a millisecond. For a deeper search, raise `depth` and name `numbers`.
name: quotients-representations
geometries:
  cicy: {list: original, representations: {depth: 1}}
stages:
  quotients: {seconds: 3}
