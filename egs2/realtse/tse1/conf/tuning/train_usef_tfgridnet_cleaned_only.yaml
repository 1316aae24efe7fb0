# SonicAGI's Table V: noisy and cleaned targets weighted 0:1.
base: train_usef_tfgridnet.yaml
loss: {cleaned_share: 1}
