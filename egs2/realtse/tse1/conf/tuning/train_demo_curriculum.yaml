# MERL's four phases, shrunken to a few minutes on the demo corpus.
base: train_bsrnn_deep.yaml
extractor_conf:
  hop: 256
  channels: 16
  blocks: 2
  magnitude_plane: true
  conditioner:
    encoder: {architecture: small, width: 32, embedding_size: 32, layers: 1}
targets:
  enhancer: {kind: wiener, model: null}
  cleaning: null
  projection: {recognizer: null}
mixing:
  chunk_seconds: 2
  enrollment: {seconds: [2, 3]}
  room: {measured_probability: 0}
  conversation: {seconds: [4, 8]}
optim_conf: {lr: 2e-3}
batch_size: 4
num_iters_per_epoch: 25
num_workers: 0
valid_pairs: 12
test_pairs: 8
judges: portable
phases:
  overlapped: {max_epoch: 2}
  conversations: {max_epoch: 2}
  remixed: {max_epoch: 2, scheduler_conf: {warmup_steps: 10}}
  far_field: {max_epoch: 2, scheduler_conf: {warmup_steps: 10}}
