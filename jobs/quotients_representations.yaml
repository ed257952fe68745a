# Free quotients on the representations of each CICY, within `depth` splits or contractions by P1 and P2.
# Only the matrices whose indices allow some group become rows.
name: quotients-representations
geometries:
  cicy: {list: original, representations: {depth: 1}, allowing: any}
stages:
  quotients: {seconds: 3}
