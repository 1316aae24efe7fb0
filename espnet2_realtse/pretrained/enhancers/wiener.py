"""A classical suppressor of steady noise. It has no weights, so the demo recipe can run with no download."""

import numpy as np
from scipy import ndimage, signal

from espnet2_realtse.audio import Wave
from espnet2_realtse.pretrained.enhancers.base import ModelEnhancer


class WienerEnhancer(ModelEnhancer):
    """Takes each band's quietest stretches for its noise, and lowers noise by at most 20 dB."""

    def enhance_piece(self, piece: Wave) -> Wave:
        spectrum = signal.stft(piece, nperseg=512)[2]
        power = ndimage.uniform_filter(np.abs(spectrum) ** 2, (3, 5))  # unsmoothed, the residue warbles
        sounding = spectrum.any(axis=0)  # digital silence says nothing about the noise
        noise = 2.5 * np.quantile(power[:, sounding], 0.15, axis=1, keepdims=True) if sounding.any() else 0
        gain = np.maximum(1 - noise / np.maximum(power, 1e-20), 0.1)
        return signal.istft(gain * spectrum, nperseg=512)[1].astype(np.float32)
