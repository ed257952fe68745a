# Two moves deep: about four times as many matrices as at depth 1. For a part of the list, add `numbers`.
name: quotients-deeper
geometries:
  cicy: {list: original, representations: {depth: 2}, allowing: any}
stages:
  quotients: {seconds: 2}
