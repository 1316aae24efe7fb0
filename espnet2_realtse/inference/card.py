"""The model card that the Hub shows for a pack."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.files import read_text

if TYPE_CHECKING:
    from espnet2_realtse.models.base import Extractor

RESULTS = "RESULTS.md"
DATA_USED = "data_used.md"

_TEMPLATE = """\
---
{header}---

# {repo}

Pulls one enrolled voice out of a conversation. This `{extractor}` model has {parameters:,} parameters,
works at 16 kHz, and was trained with espnet2-realtse, a plugin for ESPnet.

## Usage

Install the `espnet2-realtse` package, then:

```python
from espnet2_realtse import ExtractSpeech

extract = ExtractSpeech.from_pretrained("{repo}")
speech = extract("mixture.wav", "enrollment.wav")
```

Or run `realtse extract mixture.wav --enroll enrollment.wav -o speech.wav --model {repo}`.
ESPnet's `enh_tse_inference.SeparateSpeech` loads it after `import espnet2_realtse.training`.

## Latency

{latency}

## Results

{results}

## Training data

{data}

## Settings

```yaml
{settings}```
"""


def model_card(extractor: "Extractor", config: dict[str, Any], folder: Path, repo: str, license: str) -> str:
    """Describe the model of an unpacked pack."""
    header = {
        "tags": ["espnet", "audio", "audio-to-audio", "target-speaker-extraction", "espnet2-realtse"],
        "library_name": "espnet",
        "pipeline_tag": "audio-to-audio",
        "license": license,
    }
    latency = "An offline model: it reads a whole recording, and cannot stream."
    if extractor.latency is not None:
        latency = f"An online model: {1000 * extractor.latency / SAMPLE_RATE:g} ms, without computing time."
    results = _section(folder / RESULTS, "The model was packed without scores.")
    if config.get("trained_on_metrics"):
        results += "\n\nDNSMOS or speaker similarity was a training loss, which flatters that score."
    return _TEMPLATE.format(
        header=yaml.safe_dump(header, sort_keys=False),
        repo=repo,
        extractor=config["extractor"],
        parameters=sum(parameter.numel() for parameter in extractor.parameters()),
        latency=latency,
        results=results,
        data=_section(folder / DATA_USED, "The model was packed without a declaration of its data."),
        settings=yaml.safe_dump(
            {key: config[key] for key in ("extractor", "extractor_conf")}, sort_keys=False
        ),
    )


def _section(path: Path, absent: str) -> str:
    """A Markdown file with its headings moved below the card's."""
    return re.sub(r"(?m)^#", "###", read_text(path).strip()) if path.exists() else absent
