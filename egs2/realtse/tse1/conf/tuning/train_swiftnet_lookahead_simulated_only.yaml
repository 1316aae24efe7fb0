# SonicAGI's Table III: synthetic data only.
base: train_swiftnet_lookahead.yaml
mixing:
  routes: {simulated: 1, real: 0}
targets: {enhancer: null, mirror: false}
