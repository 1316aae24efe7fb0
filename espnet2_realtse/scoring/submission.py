"""A challenge entry: checked outputs as 16-bit WAV files, with the lists that the official scorer reads."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import soundfile
from tqdm import tqdm

from espnet2_realtse.audio import SAMPLE_RATE, open_audio, read_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic
from espnet2_realtse.pairs import MAPPING, Pair, output_path
from espnet2_realtse.scoring.outputs import find_outputs, is_attacked, refuse
from espnet2_realtse.tables import format_rows


def _pcm16(path: Path) -> bytes:
    with open_audio(path) as file:
        if (file.format, file.subtype, file.samplerate) == ("WAV", "PCM_16", SAMPLE_RATE):
            return path.read_bytes()
    wave, content = read_audio(path), io.BytesIO()
    # Float audio may pass full scale. Turning it down loses less than clipping it.
    soundfile.write(content, wave / abs(wave).max(initial=1), SAMPLE_RATE, "PCM_16", format="WAV")
    return content.getvalue()


def write_submission(
    path: PathLike, splits: Mapping[str, tuple[Sequence[Pair], PathLike]], flat: bool = False
) -> int:
    """Zip each split's (pairs, output folder) as `<split>/<dataset>/...`, and return the number of pairs.

    With `flat`, the datasets are at the top. The lists give paths from the top of the zip.
    """
    members: dict[PurePosixPath, Path] = {}
    lists = defaultdict(list)
    for split, (pairs, out) in splits.items():
        files = find_outputs(pairs, out)
        attacked = [file for file in files.values() if is_attacked(file)]
        refuse([f"{file}: was tuned to a metric, which the challenge forbids" for file in attacked], out)
        for pair in pairs:
            member = PurePosixPath(output_path("" if flat else split, pair).as_posix())
            if member in members:
                raise InputError(f"{split}: {pair.id} is also in another split")
            members[member] = files[pair.id]
            lists[member.parent.parent / MAPPING].append({"utterance": pair.id, "path": str(member)})
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:  # audio hardly deflates
        for name, rows in lists.items():
            archive.writestr(str(name), format_rows(rows, ("utterance", "path")))
        for member, file in tqdm(members.items(), desc="Zipping", unit="file", delay=3):
            archive.writestr(str(member), _pcm16(file))
    return len(members)
