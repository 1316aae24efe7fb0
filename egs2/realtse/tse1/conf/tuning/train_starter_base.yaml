# The first of the starter model's two runs: a small SwiftNet-Lookahead on bands, for 13 minutes of one GPU.
# train_starter.yaml goes on from it. docs/results.md compares the settings.
extractor: swiftnet
extractor_conf:
  window: 1024
  hop: 512
  bands: [[14, 63], [8, 125], [6, 313], [3, 875]]  # 32 in all
  chunk_frames: 2  # 96 ms of latency, as in the paper
  channels: 96
  hidden: 96
  passes: 6
  share_weights: false
  groups: 1
  sru_layers: 2
  unfold: 3
  heads: 2
  query_width: 8
  lookahead_layers: 1
  lookahead_units: 48
  cue_after: [0, 3]
  compression: 0.3
  norm_across_bins: true
  compile: true
  conditioner:
    embedding: null
    tfmap: {sharpness: 20}
    cross_attention: {heads: 2, query_size: 512, gated: true}

mixing:
  routes: {simulated: 0.9, conversation: 0.1}
  chunk_seconds: 4  # longer than the memory, so that training meets a full one
  speaker_weights: [0.04, 0.93, 0.03]
  speaker_sampling: duration
  sir_db: [-6, 6]
  same_corpus_probability: 0.8
  speed_factors: [0.8, 0.84, 0.88, 0.91, 0.94, 0.97, 1.0, 1.03, 1.06, 1.09, 1.12, 1.16, 1.2]
  voice_colour_db: 4
  absent_probability: 0.12
  partial_overlap_probability: 0.15
  mixture: {reverb_probability: 0.1, noise_probability: 0.15, noise_snr_db: [10, 30], colour_probability: 0.15}
  enrollment:
    seconds: [4.032, 4.032]  # as many frames as a mixture, so one compilation serves both
    reverb_probability: 0.25
    noise_probability: 0.1
    noise_snr_db: [10, 30]
    colour_probability: 0.15
  room: {rt60: [0.1, 0.5], measured_probability: 0.4}
  conversation: {turn_seconds: [1, 3]}
  colour_db: 4
valid_mixing:
  routes: {conversation: 0}
  speaker_weights: [0, 1]
  speaker_sampling: uniform
  same_corpus_probability: 1
  partial_overlap_probability: 0
  mixture: {reverb_probability: 0, noise_probability: 0, colour_probability: 0}
valid_pairs: 320
loss: {absent_weight: 2.5, ceiling_db: 200}  # no ceiling, as the shipped weights had; see docs/losses.md

max_minutes: 13
num_iters_per_epoch: 1000
batch_size: 48
num_workers: 7
use_amp: true
use_cuda_graph: true
optim: muon
optim_conf: {lr: 3e-3, weight_decay: 0.1}
scheduler: warmupcosine
scheduler_conf: {warmup_steps: 100, final_factor: 0.02}
ema_decay: 0.998
judges: portable
