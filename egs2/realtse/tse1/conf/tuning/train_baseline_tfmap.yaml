# The challenge's BSRNN-TFMAP baseline.
base: train_baseline_emb.yaml
extractor_conf:
  conditioner: {embedding: false, tfmap: true, context: true}
