# SonicAGI's Table III: ECAPA-TDNN. The paper gives no width; 512 is that of the challenge's baselines.
base: train_swiftnet_lookahead.yaml
extractor_conf:
  conditioner: {encoder: {architecture: ecapa512}}
