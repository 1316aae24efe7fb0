# SonicAGI's Table III: TF-map and contextual embedding.
base: train_swiftnet_lookahead_ecapa.yaml
extractor_conf:
  conditioner: {embedding: false, tfmap: true, context: true}
