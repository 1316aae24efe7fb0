# A small SwiftNet-Lookahead for half an hour on a CPU: the default on real corpora without a GPU.
# The mixtures are easier than the paper's, since a short run learns little from those.
extractor: swiftnet
extractor_conf:
  window: 1024
  hop: 512
  bands: [[14, 63], [8, 125], [6, 313], [3, 875]]  # 32 in all
  full_band_units: 128
  chunk_frames: 2  # 96 ms of latency, as in the paper
  channels: 32
  hidden: 32
  passes: 3
  share_weights: false
  groups: 1
  sru_layers: 1
  unfold: 2
  heads: 2
  query_width: 8
  lookahead_layers: 1
  lookahead_units: 16
  cue_after: [0, 1]
  compression: 0.3
  norm_across_bins: true
  conditioner:
    embedding: null  # with a few hundred speakers, cues that compare frames learn far sooner
    tfmap: {sharpness: 20}
    cross_attention: {heads: 2, query_size: 256, gated: true}

mixing:
  routes: {simulated: 0.95, real: 0.05}
  chunk_seconds: 2
  speaker_sampling: duration
  speed_factors: [0.9, 1.0, 1.1]
  same_voice_probability: 1
  speaker_weights: [0, 1]
  sir_db: [-5, 5]
  same_corpus_probability: 0.7
  mixture: {reverb_probability: 0.05, noise_probability: 0.1, noise_snr_db: [10, 25]}
  enrollment: {seconds: [3, 3], reverb_probability: 0.05, noise_probability: 0.05}
fit_mixing_to_data: true
valid_pairs: 100
test_pairs: 40

max_minutes: 30
num_iters_per_epoch: 500
batch_size: 4
num_workers: 0
optim: muon
optim_conf: {lr: 3e-3, weight_decay: 0.01}
scheduler: warmupcosine
scheduler_conf: {warmup_steps: 50}
ema_decay: 0.995
use_int16: true
judges: portable
