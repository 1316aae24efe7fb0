# The starter model that ships in the package; its card is espnet2_realtse/starter/README.md.
# It adds a layer to the model of train_starter_base.yaml, and trains the whole on two CPU cores.
base: train_starter_base.yaml
init_param: [exp/train_starter_base/model.pth]
extractor_conf:
  harmonic_units: 32
  compile: false
  conditioner: {cross_attention: {other_speeds: [0.95, 1.05]}}

mixing:
  speed_factors: [0.85, 0.88, 0.91, 0.94, 0.97, 1.0, 1.03, 1.06, 1.09, 1.12, 1.15]
  same_voice_probability: 0.75
  voice_colour_db: 3
  speaker_weights: [0.03, 0.95, 0.02]
  mixture: {noise_probability: 0.1}
  absent_probability: 0.15
  enrollment: {reverb_probability: 0.55, colour_probability: 0.35}
  colour_db: 6
  room: {rt60: [0.1, 0.7], measured_probability: 0.6}
loss: {absent_weight: 4.5, ceiling_db: 25}

max_minutes: 63
num_iters_per_epoch: 700
batch_size: 8
num_workers: 0
use_amp: false
use_cuda_graph: false
use_int16: true
optim_conf: {lr: 8e-4, weight_decay: 0.05, lr_factors: {extractor.model.decoder.harmonics: 5}}
exclude_weight_decay: true  # or the gains, and with them each pass's residual, shrink towards nothing
scheduler_conf: {warmup_steps: 30, final_factor: 0.01}
ema_decay: 0.995
