"""A page of examples to listen to, which needs no other file."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from tqdm import tqdm

from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.media import audio_uri, spectrogram_uri
from espnet2_realtse.mixing.example import Example

STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
article { border-top: 1px solid #8886; padding: .5rem 0 1rem }
h3 { margin: .3rem 0 }
.waves { display: grid; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)); gap: 1rem }
figure { margin: 0 }
img { width: 100%; height: 8rem; display: block }
audio { width: 100%; height: 2rem; margin-top: .3rem }
table { margin-top: .6rem; font-size: .9rem }
th { text-align: left; vertical-align: top; padding-right: 1rem; white-space: nowrap }
td { overflow-wrap: anywhere }
"""
PHRASES = {
    "speaker": "{}",
    "recording": "recording {}",
    "sir_db": "SIR {:.1f} dB",
    "speed": "speed {:g}",
    "rt60": "RT60 {:.2f} s",
    "noise": "noise {}",
    "snr_db": "SNR {:.1f} dB",
    "gain_db": "gain {:.1f} dB",
}
FLAGS = {"cross_meeting": "from another meeting", "cleaned": "from the mirror", "coloured": "coloured"}


def _describe(drawn: Mapping[str, Any]) -> str:
    parts = [phrase.format(drawn[key]) for key, phrase in PHRASES.items() if key in drawn]
    parts += [phrase for key, phrase in FLAGS.items() if drawn.get(key)]
    parts += [f"measured room {name}" for name in drawn.get("responses", ())]
    parts += [f"{name} at {start:.2f} to {end:.2f} s" for name, start, end in drawn.get("cuts", ())]
    if turns := drawn.get("activity"):
        parts.append("speaks " + ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in turns))
    return " · ".join(parts)


def _figure(name: str, wave: Wave, reference: Wave) -> str:
    return (
        f"<figure><figcaption>{name}, {len(wave) / SAMPLE_RATE:.1f} s</figcaption>"
        f'<img alt="{name}: spectrogram" src="{spectrogram_uri(wave, reference)}">'
        f'<audio controls preload="metadata" aria-label="{name}" src="{audio_uri(wave)}"></audio></figure>'
    )


def _article(number: int, example: Example) -> str:
    drawn, mixture = example.drawn, example.mixture
    waves = {"Mixture": mixture, "Target": example.target}
    if example.has_cleaned:
        waves["Cleaned target"] = example.cleaned_target
    figures = [_figure(name, wave, mixture) for name, wave in waves.items()]
    figures.append(_figure("Enrollment", example.enrollment, example.enrollment))

    voice = {key: drawn[key] for key in ("speaker", "speed") if key in drawn}
    rows = [("Mixture", {key: value for key, value in drawn.items() if key not in voice})]
    rows += [("Target" if s["speaker"] == drawn["speaker"] else "Interferer", s) for s in drawn["sources"]]
    rows.append(("Enrollment", voice | drawn["enrollment"]))
    table = "".join(f"<tr><th>{role}</th><td>{escape(_describe(row))}</td></tr>" for role, row in rows)
    title = f"{number}. {example.route}{'' if example.target_present else ', target absent'}"
    row = "".join(figures)
    return f'<article><h3>{title}</h3><div class="waves">{row}</div><table>{table}</table></article>'


def render_page(title: str, sections: Mapping[str, Iterable[Example]]) -> str:
    """Each section has its heading, unless that is empty."""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>",
        "<p>Spectrograms span 0 to 8 kHz. A target has the colour scale of its mixture.</p>",
    ]
    for heading, examples in sections.items():
        parts += [f"<h2>{escape(heading)}</h2>"] if heading else []
        progress = tqdm(examples, heading, unit="example", delay=2)
        parts += [_article(number, example) for number, example in enumerate(progress, 1)]
    return "\n".join(parts) + "\n"
