# The default on the demo corpus: a few minutes on a CPU, to show every stage at work.
base: train_small.yaml
mixing:
  routes: {simulated: 0.75, real: 0.25}
fit_mixing_to_data: false
targets: {enhancer: {kind: wiener}, mirror: true}
valid_pairs: 24
test_pairs: 12

max_minutes: null
max_epoch: 4
num_iters_per_epoch: 50
scheduler_conf: {warmup_steps: 20}
ema_decay: 0.9
