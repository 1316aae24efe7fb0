# The starter's size and speed, for a new run. It has not been trained at this size. The full-band layers and the
# shared voices helped in short runs (docs/results.md); the gain of the other changes is not measured.
base: train_starter.yaml
extractor_conf: {full_band_units: 192, passes: 5}

mixing:
  same_voice_probability: 0.75
  enrollment: {reverb_probability: 0.35}
  room: {rt60: [0.1, 0.7], measured_probability: 0.6}
valid_pairs: 640
loss: {ceiling_db: 25}

max_minutes: 25
batch_size: 64
num_workers: 12
optim_conf: {lr: 2.5e-3}
exclude_weight_decay: true  # or the gains, and with them each pass's residual, shrink towards nothing
