# The challenge's online BSRNN-TFMAP baseline.
base: train_baseline_tfmap.yaml
extractor_conf: {causal: true}
