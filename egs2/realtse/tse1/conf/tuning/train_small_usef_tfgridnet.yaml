# A small USEF-TFGridNet, with the data and the time of train_small.yaml.
base: train_small.yaml
extractor: usef_tfgridnet
extractor_conf:
  window: 512
  hop: 256
  channels: 16
  units: 16
  blocks: 1
  heads: 2
  query_size: 257
  masking: true
  conditioner:
    cross_attention: {heads: 2, query_size: 257}
