# SonicAGI's Table V: ResNet-34.
base: train_usef_tfgridnet.yaml
extractor_conf:
  conditioner: {cross_attention: false, embedding: true, encoder: {architecture: resnet34}}
