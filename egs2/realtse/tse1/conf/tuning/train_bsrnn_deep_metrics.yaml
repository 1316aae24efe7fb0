# MERL's submission: the last two phases also optimise DNSMOS and speaker similarity. That raises those scores
# and, the report finds, not the quality. The model's config, report and card say that it was trained so.
base: train_bsrnn_deep.yaml
phases:
  remixed:
    loss: {dnsmos: 0.01, speaker: 1}
  far_field:
    loss: {dnsmos: 0.01, speaker: 1}
