# SwiftNet-Lookahead, SonicAGI's online system. The defaults of extractor_conf, mixing and loss are the paper's:
# twelve passes, a frozen ResNet-34, Table I, and the SNR loss. "Ours" marks what the paper does not give.
extractor: swiftnet

mixing:
  routes: {simulated: 0.5, real: 0.5}
targets:
  mirror: true
  # The paper's enhancer is RE-USE, whose weights are for research only; give its output as
  # {kind: folder, model: FOLDER}. GTCRN stands in for it.
  enhancer:
    kind: sherpa
    model: https://github.com/k2-fsa/sherpa-onnx/releases/download/speech-enhancement-models/gtcrn_simple.onnx

optim: adamw
optim_conf: {lr: 1e-3, weight_decay: 0.1}
grad_clip: 5.0
scheduler: reducelronplateau
scheduler_conf: {factor: 0.5, patience: 5}  # the patience is ours
val_scheduler_criterion: [valid, si_snr]
early_stopping_criterion: [valid, si_snr, max]
best_model_criterion: [[valid, si_snr, max]]

# Ours. The batch is that of all GPUs together.
batch_size: 12
max_epoch: 300
patience: 15
num_workers: 4
