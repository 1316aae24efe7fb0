# SonicAGI's Table III: real data only.
base: train_swiftnet_lookahead.yaml
mixing:
  routes: {simulated: 0, real: 1}
