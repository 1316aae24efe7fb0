# The challenge's online BSRNN-EMB baseline.
base: train_baseline_emb.yaml
extractor_conf: {causal: true}
