# SonicAGI's Table V: noisy and cleaned targets weighted 1:0.
base: train_usef_tfgridnet.yaml
loss: {cleaned_share: 0}
