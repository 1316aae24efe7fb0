"""The training objectives of both reports. Nothing here makes the host wait for the device."""

from espnet2_realtse.losses.objective import Batch, LossConfig, Objective
from espnet2_realtse.losses.signal import si_snr, snr

__all__ = ["Batch", "LossConfig", "Objective", "si_snr", "snr"]
