# MERL's system in its "Pure" form, without metric losses. The defaults of extractor_conf are the report's:
# ten blocks, three levels of cues, ECAPA-1024. The data settings and loss weights come from a summary of the
# full report. "Ours" marks what neither gives.
extractor: bsrnn

targets:
  # The report's enhancer is ClearerVoice. GTCRN stands in for it.
  enhancer:
    kind: sherpa
    model: https://github.com/k2-fsa/sherpa-onnx/releases/download/speech-enhancement-models/gtcrn_simple.onnx
  mirror: true
  cleaning: {}
  projection: {}

mixing:
  routes: {simulated: 1, real: 0}
  chunk_seconds: 8
  absent_probability: 0.05
  mixture: {reverb_probability: 0.8, noise_probability: 0.8, noise_snr_db: [-5, 15]}
  enrollment: {seconds: [10, 15], reverb_probability: 0.8, noise_probability: 0.8, noise_snr_db: [-5, 15]}
  room: {measured_probability: 0.8}
loss: {snr: 0, log_l1: 1}

optim: adamw
optim_conf: {lr: 5e-4, weight_decay: 0.001}
val_scheduler_criterion: [valid, snr]
early_stopping_criterion: [valid, snr, max]
best_model_criterion: [[valid, snr, max]]

# Ours, as are the plateau's settings and the lengths of all phases but the first.
batch_size: 16
num_iters_per_epoch: 2000
num_workers: 4

phases:
  overlapped:
    mixing:
      speaker_weights: [0, 1]
      mixture: {reverb_probability: 0}  # ours, to be like Libri2Mix
      enrollment: {reverb_probability: 0, noise_probability: 0}
    scheduler: reducelronplateau
    scheduler_conf: {factor: 0.5, patience: 3}
    max_epoch: 100  # 200k steps

  conversations:
    mixing:
      routes: {simulated: 0, conversation: 1}
    scheduler: reducelronplateau
    scheduler_conf: {factor: 0.5, patience: 3}
    max_epoch: 100

  remixed:
    mixing:
      routes: {simulated: 0, real: 1}
      partial_overlap_probability: 0.5  # ours
    loss: {stft: 10, log_l1_on: simulated}
    optim_conf: {lr: 1e-4}
    scheduler: warmupcosine
    scheduler_conf: {warmup_steps: 2000}
    best_model_criterion: [[valid, loss, min]]
    max_epoch: 25

  far_field:
    mixing:
      routes: {simulated: 0, far_field: 0.8, conversation: 0.2}
    loss: {stft: 10, log_l1_on: simulated}
    optim_conf: {lr: 1e-4}
    scheduler: warmupcosine
    scheduler_conf: {warmup_steps: 2000}
    best_model_criterion: [[valid, loss, min]]  # a pseudo-target's phase is unreliable, and so is its SNR
    max_epoch: 25
