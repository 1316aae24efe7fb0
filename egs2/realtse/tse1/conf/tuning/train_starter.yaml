# The starter model that ships in the package: a small SwiftNet-Lookahead for 18 minutes of one GPU.
# Its card is espnet2_realtse/starter/README.md, and docs/results.md compares the cues and the optimisers.
extractor: swiftnet
extractor_conf:
  window: 512
  hop: 256
  chunk_frames: 5  # 96 ms of latency, as in the paper
  channels: 32
  hidden: 64
  passes: 3
  share_weights: false
  groups: 1
  sru_layers: 2
  unfold: 4
  query_width: 2
  lookahead_layers: 1
  lookahead_units: 16
  cue_after: [0, 1]
  compression: 0.5
  norm_across_bins: true
  compile: true
  conditioner:
    embedding: null
    tfmap: {sharpness: 20}
    cross_attention: {heads: 4, query_size: 514}

mixing:
  routes: {simulated: 1, real: 0}
  speaker_weights: [0.08, 0.88, 0.04]
  sir_db: [-6, 6]
  same_corpus_probability: 0.7
  speed_factors: [0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15]
  absent_probability: 0.1
  partial_overlap_probability: 0.2
  mixture: {reverb_probability: 0.12, noise_probability: 0.15, noise_snr_db: [10, 30], colour_probability: 0.3}
  enrollment:
    seconds: [5, 5]
    reverb_probability: 0.3
    noise_probability: 0.1
    noise_snr_db: [10, 30]
    colour_probability: 0.3
  room: {rt60: [0.1, 0.4], measured_probability: 0.3}
  colour_db: 4
valid_pairs: 192

max_minutes: 17.8
num_iters_per_epoch: 1500
batch_size: 24
num_workers: 5
use_amp: true
optim: muon
optim_conf: {lr: 3e-3, weight_decay: 0.05}
scheduler: warmupcosine
scheduler_conf: {warmup_steps: 100, final_factor: 0.03}
ema_decay: 0.998
judges: portable
