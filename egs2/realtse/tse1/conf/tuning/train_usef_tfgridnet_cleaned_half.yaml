# SonicAGI's Table V: noisy and cleaned targets weighted 0.5:0.5.
base: train_usef_tfgridnet.yaml
loss: {cleaned_share: 0.5}
