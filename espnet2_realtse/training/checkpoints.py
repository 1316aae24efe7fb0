"""Checkpoints that survive a kill or a full disk.

After each epoch ESPnet overwrites `checkpoint.pth` in place, writes `<N>epoch.pth`, links `latest.pth` to
it, and only then deletes old epochs. We remove that link before each epoch, so it is there exactly when both
files are whole, and move the checkpoint to `resume.pth`, which ESPnet never writes.
"""

import os
from pathlib import Path

RESUME = "resume.pth"
SPEAKER_HEAD = "speaker_head.pt"


def commit(folder: Path) -> None:
    """Keep ESPnet's checkpoint if it is whole, and drop it if not. Safe to interrupt and to repeat."""
    checkpoint, latest = folder / "checkpoint.pth", folder / "latest.pth"
    if latest.is_symlink() and checkpoint.exists():
        for path in (latest, checkpoint):
            with path.open("rb") as file:
                os.fsync(file.fileno())
        checkpoint.replace(folder / RESUME)
    latest.unlink(missing_ok=True)
    checkpoint.unlink(missing_ok=True)


def offer_for_resuming(folder: Path) -> None:
    """Put the last whole checkpoint where ESPnet looks for one."""
    commit(folder)
    if (folder / RESUME).exists():
        link(folder / "checkpoint.pth", RESUME)


def link(path: Path, target: str) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)
