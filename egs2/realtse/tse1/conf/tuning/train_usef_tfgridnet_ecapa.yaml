# SonicAGI's Table V: ECAPA-TDNN.
base: train_usef_tfgridnet_resnet34.yaml
extractor_conf:
  conditioner: {encoder: {architecture: ecapa512}}
