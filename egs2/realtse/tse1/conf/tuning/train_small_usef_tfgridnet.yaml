# A small USEF-TFGridNet, with the data and the time of train_small.yaml.
base: train_small.yaml
extractor: usef_tfgridnet
extractor_conf: {window: 512, hop: 256, channels: 24, units: 32, blocks: 2}
optim_conf: {lr: 2e-3}
