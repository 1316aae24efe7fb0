# A small form of the BSRNN-TFMAP baseline, with the data and the time of train_small.yaml.
base: train_small_bsrnn.yaml
extractor_conf:
  blocks: 2
  conditioner: {embedding: false}
