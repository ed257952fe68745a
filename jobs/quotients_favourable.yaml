# Free quotients by every group that the indices allow, on the whole favourable list.
name: quotients-favourable
geometries:
  cicy: {list: favourable}
stages:
  quotients: {seconds: 5}
