# USEF-TFGridNet, SonicAGI's offline system. Its data and protocol are those of the online one.
base: train_swiftnet_lookahead.yaml
extractor: usef_tfgridnet

loss: {cleaned_share: 0.2}
optim: adam
optim_conf: {lr: 5e-4, weight_decay: 0}

fusion:
  enhancer:  # the paper's is RE-USE
    kind: sherpa
    model: https://github.com/k2-fsa/sherpa-onnx/releases/download/speech-enhancement-models/gtcrn_simple.onnx
  w: 0.9
  rho: 0.35
  search: null  # ovrl, p808 or si_snr chooses w and rho on the validation pairs
