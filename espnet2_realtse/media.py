"""Sound and pictures of a wave as data URIs, for pages that stand alone."""

import base64
import io

import numpy as np
import soundfile

from espnet2_realtse.audio import SAMPLE_RATE, Wave

WINDOW = 256
MAX_COLUMNS = 600
RANGE_DB = 70


def _data_uri(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def audio_uri(wave: Wave) -> str:
    """MP3, which every browser plays, at about 4 kB a second."""
    content = io.BytesIO()
    soundfile.write(content, np.pad(wave, (0, 1)).clip(-1, 1), SAMPLE_RATE, format="MP3")
    return _data_uri("audio/mpeg", content)


def _levels(wave: Wave) -> Wave:
    """Power in dB, (bins, columns). Frames of a long wave are averaged, so that no sound is skipped."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave, WINDOW // 2), WINDOW)[:: WINDOW // 2]
    window = np.hanning(WINDOW).astype(np.float32)
    columns = np.array_split(frames, min(len(frames), MAX_COLUMNS))
    power = np.stack([np.mean(np.abs(np.fft.rfft(column * window)) ** 2, axis=0) for column in columns], 1)
    return 10 * np.log10(power + 1e-20)


def spectrogram_uri(wave: Wave, reference: Wave | None = None) -> str:
    """A picture of 0 to 8 kHz. The loudest point of `reference`, or else of `wave`, is the brightest."""
    from matplotlib.image import imsave

    levels = _levels(wave)
    top = max(float((levels if reference is None else _levels(reference)).max()), -100)
    content = io.BytesIO()
    imsave(content, levels, vmin=top - RANGE_DB, vmax=top, cmap="magma", origin="lower", format="webp")
    return _data_uri("image/webp", content)
