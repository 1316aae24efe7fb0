"""Audio that another tool, such as RE-USE, has already enhanced."""

from collections import defaultdict
from pathlib import Path

from espnet2_realtse.audio import SAMPLE_RATE, Wave, read_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.enhancers.base import Enhancer, EnhancerConfig, fit_length

_SLACK = SAMPLE_RATE // 20  # tools pad or cut their output to whole frames


class FolderEnhancer(Enhancer):
    """Finds `<name>.wav` or `<name>.flac`, at any rate, anywhere under the folder."""

    def __init__(self, config: EnhancerConfig) -> None:
        self.folder = Path(str(config.model)).expanduser()
        paths = sorted(path for path in self.folder.rglob("*") if path.suffix.lower() in (".wav", ".flac"))
        if not paths:
            cause = "holds no .wav or .flac file" if self.folder.is_dir() else "no such folder"
            raise InputError(f"{self.folder}: {cause}")
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self.paths[path.stem].append(path)
        super().__init__(config, [(path.name, (s := path.stat()).st_size, s.st_mtime_ns) for path in paths])

    def __call__(self, wave: Wave, name: str = "audio") -> Wave:
        if name not in self.paths:
            raise InputError(f"{self.folder}: holds no {name}.wav or {name}.flac")
        path, *others = self.paths[name]
        if others:
            raise InputError(f"{path} and {others[0]}: both claim to be the enhanced {name}; keep one")
        enhanced = read_audio(path, channel=0)
        if abs(len(enhanced) - len(wave)) > _SLACK:
            theirs, ours = len(enhanced) / SAMPLE_RATE, len(wave) / SAMPLE_RATE
            raise InputError(f"{path}: lasts {theirs:.2f} s, but the audio it stands for lasts {ours:.2f} s")
        return fit_length(enhanced, len(wave))
