# SonicAGI's Table V: TF-map and contextual embedding.
base: train_usef_tfgridnet_ecapa.yaml
extractor_conf:
  conditioner: {embedding: false, tfmap: true, context: true}
