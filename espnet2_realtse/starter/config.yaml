print_config: false
log_level: INFO
drop_last_iter: false
dry_run: false
iterator_type: task
valid_iterator_type: null
ngpu: 0
seed: 0
num_workers: 0
num_att_plot: 0
dist_backend: gloo
dist_world_size: 2
dist_rank: 0
local_rank: null
dist_master_addr: null
dist_master_port: null
dist_launcher: null
multiprocessing_distributed: false
unused_parameters: false
sharded_ddp: false
use_deepspeed: false
deepspeed_config: null
gradient_as_bucket_view: true
ddp_comm_hook: null
cudnn_enabled: true
cudnn_benchmark: false
cudnn_deterministic: false
use_tf32: false
collect_stats: false
write_collected_feats: false
max_epoch: 1000000
patience: null
val_scheduler_criterion:
- valid
- si_snr
early_stopping_criterion:
- valid
- si_snr
- max
best_model_criterion:
- - valid
  - si_snr
  - max
keep_nbest_models: 1
nbest_averaging_interval: 0
grad_clip: 5.0
grad_clip_type: 2.0
grad_noise: false
accum_grad: 1
no_forward_run: false
resume: true
train_dtype: float32
use_amp: false
log_interval: null
use_matplotlib: false
use_tensorboard: true
create_graph_in_tensorboard: false
use_wandb: false
wandb_project: null
wandb_id: null
wandb_entity: null
wandb_name: null
wandb_model_log_interval: -1
wandb_allow_val_change: true
detect_anomaly: false
use_adapter: false
adapter: lora
save_strategy: all
adapter_conf: {}
ignore_init_mismatch: false
freeze_param: []
num_iters_per_epoch: 700
batch_size: 8
valid_batch_size: null
batch_bins: 1000000
valid_batch_bins: null
category_sample_size: 10
upsampling_factor: 0.5
category_upsampling_factor: 0.5
dataset_upsampling_factor: 0.5
dataset_scaling_factor: 1.2
max_batch_size: null
min_batch_size: 1
batch_type: folded
valid_batch_type: null
fold_length: []
sort_in_batch: descending
shuffle_within_batch: false
sort_batch: descending
multiple_iterator: false
chunk_length: 500
chunk_shift_ratio: 0.5
num_cache_chunks: 1024
chunk_excluded_key_prefixes: []
chunk_default_fs: null
chunk_max_abs_length: null
chunk_discard_short_samples: true
multi_task_dataset: false
allow_variable_data_keys: false
max_cache_size: 0.0
max_cache_fd: 32
allow_multi_rates: false
valid_max_cache_size: null
exclude_weight_decay: true
exclude_weight_decay_conf: {}
optim: muon
optim_conf:
  lr: 0.0008
  weight_decay: 0.05
  lr_factors:
    extractor.model.decoder.harmonics: 5
scheduler: warmupcosine
scheduler_conf:
  warmup_steps: 30
  final_factor: 0.01
init: null
model_conf:
  num_spk: 1
  flexible_numspk: false
  share_encoder: true
  extract_feats_in_collect_stats: false
criterions: []
train_spk2enroll: null
enroll_segment: null
load_spk_embedding: false
load_all_speakers: false
rir_scp: null
rir_apply_prob: 1.0
noise_scp: null
noise_apply_prob: 1.0
noise_db_range: '13_15'
short_noise_thres: 0.5
speech_volume_normalize: null
use_reverberant_ref: false
num_spk: 1
num_noise_type: 1
sample_rate: 8000
force_single_channel: false
channel_reordering: false
categories: []
speech_segment: null
avoid_allzero_segment: true
flexible_numspk: false
encoder: same
encoder_conf: {}
extractor: swiftnet
extractor_conf:
  window: 1024
  hop: 512
  bands:
  - - 14
    - 63
  - - 8
    - 125
  - - 6
    - 313
  - - 3
    - 875
  full_band_units: 0
  harmonic_units: 32
  channels: 96
  hidden: 96
  passes: 6
  share_weights: false
  groups: 1
  sru_layers: 2
  unfold: 3
  heads: 2
  query_width: 8
  chunk_frames: 2
  lookahead_layers: 1
  lookahead_units: 48
  conditioner:
    encoder: null
    embedding: null
    tfmap:
      sharpness: 20.0
    context: null
    cross_attention:
      heads: 2
      query_size: 512
      gated: true
      other_speeds:
      - 0.95
      - 1.05
  cue_after:
  - 0
  - 3
  memory_seconds: 3.0
  norm_across_bins: true
  compression: 0.3
  checkpoint_activations: false
  compile: false
decoder: same
decoder_conf: {}
preprocessor: tse
preprocessor_conf: {}
required:
- output_dir
use_cuda_graph: false
mixing:
  routes:
    simulated: 0.9
    conversation: 0.1
  examples_per_epoch: 20000
  chunk_seconds: 4.0
  speaker_weights:
  - 0.03
  - 0.95
  - 0.02
  sir_db:
  - -6.0
  - 6.0
  gain_db:
  - -12.0
  - 0.0
  gain_probability: 1.0
  mixture:
    reverb_probability: 0.1
    noise_probability: 0.1
    noise_snr_db:
    - 10.0
    - 30.0
    colour_probability: 0.15
  enrollment:
    reverb_probability: 0.55
    noise_probability: 0.1
    noise_snr_db:
    - 10.0
    - 30.0
    colour_probability: 0.35
    seconds:
    - 4.032
    - 4.032
  room:
    rt60:
    - 0.1
    - 0.7
    measured_probability: 0.6
    target: reverberant
  meetings:
    cross_enrollment_probability: 0.5
    cleaned_enrollment: true
    degrade_enrollment: false
    min_seconds: 1.0
    margin_seconds: 0.1
  conversation:
    seconds:
    - 10.0
    - 30.0
    turn_seconds:
    - 1.0
    - 3.0
    pause_seconds:
    - 0.0
    - 1.0
    hold_probability: 0.15
    overlap_probability: 0.5
    overlap_seconds:
    - 0.2
    - 2.0
    backchannel_probability: 0.3
    backchannel_seconds:
    - 0.3
    - 1.0
  absent_probability: 0.15
  partial_overlap_probability: 0.15
  short_clips: join
  speed_factors:
  - 0.85
  - 0.88
  - 0.91
  - 0.94
  - 0.97
  - 1.0
  - 1.03
  - 1.06
  - 1.09
  - 1.12
  - 1.15
  voice_colour_db: 3.0
  same_voice_probability: 0.75
  speaker_sampling: duration
  same_corpus_probability: 0.8
  noise_weights: null
  colour_db: 6.0
  cache_megabytes: 512.0
fit_mixing_to_data: false
valid_mixing:
  routes:
    conversation: 0
  speaker_weights:
  - 0
  - 1
  speaker_sampling: uniform
  same_corpus_probability: 1
  partial_overlap_probability: 0
  mixture:
    reverb_probability: 0
    noise_probability: 0
    colour_probability: 0
valid_pairs: 320
loss:
  snr: 1.0
  si_snr: 0.0
  log_l1: 0.0
  stft: 0.0
  dnsmos: 0.0
  speaker: 0.0
  cleaned_share: 0.0
  ceiling_db: 25.0
  absent_weight: 4.5
  log_l1_on: all
  speaker_encoder: Wespeaker/wespeaker-voxceleb-resnet34-LM
speaker_id_weight: 0.0
max_minutes: 63.0
ema_decay: 0.995
use_int16: true
realtse_format: 1
trained_on_metrics: false
train_sources:
  speech: train
  meetings: train_meetings
  noise: train_noise
  rir: train_rir
valid_data: pairs
initial_weights: null
version: '202611'
distributed: true
