# The challenge's BSRNN-EMB baseline, trained as in WeSep's example recipe: on clean two-speaker mixtures.
# Ours are mixed on the fly, where that recipe reads Libri2Mix, and we average the best ten epochs, not the last.
extractor: bsrnn
extractor_conf:
  blocks: 6
  conditioner: {encoder: {architecture: ecapa512}, embedding: {fusion: multiply}, tfmap: false, context: false}

mixing:
  routes: {simulated: 1, real: 0}
  speaker_weights: [0, 1]
  sir_db: [-5, 5]
  mixture: {reverb_probability: 0, noise_probability: 0}
  enrollment: {reverb_probability: 0, noise_probability: 0}
loss: {snr: 0, si_snr: 1}

optim: adam
optim_conf: {lr: 1e-3, weight_decay: 1e-4}
scheduler: exponentiallr
scheduler_conf: {gamma: 0.97571}  # down to 2.5e-5 in 150 epochs
max_epoch: 150
batch_size: 15
keep_nbest_models: 10
num_workers: 4
