# The default on real corpora with a GPU: SonicAGI's online system on whatever db.sh names, with no enhancer.
base: tuning/train_swiftnet_lookahead.yaml
targets: {enhancer: null, mirror: false}
fit_mixing_to_data: true
