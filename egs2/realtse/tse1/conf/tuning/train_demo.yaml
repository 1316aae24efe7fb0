# The default on the demo corpus: a few minutes on a CPU, to show every stage at work.
base: train_small.yaml
targets: {enhancer: {kind: wiener}, mirror: true}
mixing:
  routes: {simulated: 0.85, real: 0.15}
  chunk_seconds: 1.0
  enrollment: {seconds: [2, 2]}
fit_mixing_to_data: false
valid_pairs: 40
test_pairs: 12
test_mixing:  # as easy as the training mixtures
  routes: {simulated: 0.85, real: 0.15}
  speaker_weights: [0, 1]
  sir_db: [-5, 5]
  mixture: {reverb_probability: 0.1, noise_probability: 0.2, noise_snr_db: [10, 25]}
  enrollment: {reverb_probability: 0.1, noise_probability: 0.1}

max_minutes: null
max_epoch: 6
num_iters_per_epoch: 100
scheduler_conf: {warmup_steps: 20}
ema_decay: 0.9
