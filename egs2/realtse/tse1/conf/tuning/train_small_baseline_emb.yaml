# A small form of the BSRNN-EMB baseline, with the data and the time of train_small.yaml.
base: train_small_bsrnn.yaml
extractor_conf:
  blocks: 2
  conditioner: {tfmap: false, context: false}
speaker_id_weight: 0.5  # in place of the pretraining that the official encoder has
