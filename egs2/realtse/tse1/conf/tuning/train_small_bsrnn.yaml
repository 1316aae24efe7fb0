# A small form of MERL's BSRNN, with the data and the time of train_small.yaml.
base: train_small.yaml
extractor: bsrnn
extractor_conf:
  hop: 256
  channels: 32
  blocks: 3
  magnitude_plane: true
  conditioner:
    encoder: {architecture: small, width: 64, embedding_size: 64, layers: 2}
    tfmap: {sharpness: 20}
