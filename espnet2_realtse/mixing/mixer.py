"""The sampler, which draws each example from one of the routes."""

import logging
from pathlib import Path

import numpy as np

from espnet2_realtse.datadir import Sources
from espnet2_realtse.errors import InputError
from espnet2_realtse.meetings import CHANNEL
from espnet2_realtse.mixing.acoustics import Acoustics
from espnet2_realtse.mixing.blending import Blender
from espnet2_realtse.mixing.clips import Redraw
from espnet2_realtse.mixing.config import Augmentation, MixingConfig, Route
from espnet2_realtse.mixing.example import Example
from espnet2_realtse.mixing.participants import Participants
from espnet2_realtse.mixing.pool import Pool, pick
from espnet2_realtse.mixing.real import FarFieldRoute, RealRoute
from espnet2_realtse.mixing.simulated import SimulatedRoutes

log = logging.getLogger(__name__)

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Without that, a fresh worker
# spends a fifth of its time on page faults.
np.empty(2**24, np.uint8)

DRAWS = 100
ROUTE_SOURCES: dict[Route, tuple[str, ...]] = {
    "simulated": ("speech",),
    "conversation": ("speech",),
    "real": ("meetings",),
    "far_field": ("meetings", "projected"),
}
REMEDIES = {
    "speech": "there is no single-speaker speech; name some in db.sh",
    "meetings": "there are no meetings; name some in db.sh",
    "projected": "there are no pseudo-targets; name meetings with headsets and set targets.projection",
    "noise": "there is no noise; name some in db.sh",
    "rir": "there are no measured room responses; name some in db.sh",
}


def needs(config: MixingConfig) -> list[tuple[str, str]]:
    """Each setting that asks for data, with the field of `Sources` that it asks for."""
    needed = [(f"routes.{route}", kind) for route in config.shares for kind in ROUTE_SOURCES[route]]
    degraded: dict[str, Augmentation] = {}
    if any(kind == "speech" for _, kind in needed):
        degraded = {"mixture": config.mixture, "enrollment": config.enrollment}
    elif config.meetings.degrade_enrollment:
        degraded = {"enrollment": config.enrollment}
    needed += [(f"{name}.noise_probability", "noise") for name, s in degraded.items() if s.noise_probability]
    if config.room.measured_probability and any(s.reverb_probability for s in degraded.values()):
        needed.append(("room.measured_probability", "rir"))
    return needed


def check_sources(config: MixingConfig, sources: Sources) -> None:
    """Refuse settings that ask for data which `sources` lacks. Reads no file."""
    for setting, kind in needs(config):
        if getattr(sources, kind) is None:
            raise InputError(f"mixing.{setting} is above 0, but {REMEDIES[kind]}, or set it to 0")


class Mixer:
    """Training examples on the fly. Each is a pure function of (seed, epoch, index)."""

    def __init__(self, config: MixingConfig, sources: Sources, seed: int) -> None:
        check_sources(config, sources)
        self.config, self.seed = config, seed
        folders: dict[str, Path] = {kind: getattr(sources, kind) for _, kind in needs(config)}
        pools: dict[str, Pool] = {}
        for kind in ("rir", "noise", "speech"):  # the cache goes first to what is read most often per byte
            if kind in folders:
                spare = config.cache_megabytes * 1e6 - sum(pool.cached_bytes for pool in pools.values())
                pools[kind] = Pool(folders[kind], spare, CHANNEL if kind == "rir" else None)
        blender = Blender(config, Acoustics(config, pools.get("noise"), pools.get("rir")))

        self.speaker_count = 0
        self._routes: dict[Route, SimulatedRoutes | RealRoute | FarFieldRoute] = {}
        if "speech" in pools:
            self.speaker_count = len(pools["speech"].speakers) * len(config.speed_factors)
            self._routes["simulated"] = self._routes["conversation"] = SimulatedRoutes(
                blender, pools["speech"]
            )
        if "meetings" in folders:
            people = Participants(folders["meetings"], sources, config.meetings)
            for route_class in (RealRoute, FarFieldRoute):
                if route_class.route in config.shares:
                    self._routes[route_class.route] = route_class(blender, people)
            if sources.mirror is None and config.meetings.cleaned_enrollment:
                log.info("%s has no cleaned mirror, so enrollments come from its recordings", people.folder)

    def example(self, epoch: int, index: int) -> Example:
        rng = np.random.default_rng([self.seed, epoch, index])
        shares = self.config.shares
        route = list(shares)[pick(list(shares.values()), rng)]
        return self.draw(route, rng, present=rng.random() >= self.config.absent_probability)

    def draw(
        self, route: Route, rng: np.random.Generator, present: bool = True, whole: bool = False
    ) -> Example:
        """Draw from one route. With `whole`, the target is one uncut utterance, which sets the length."""
        for _ in range(DRAWS):
            try:
                return self._routes[route].draw(route, present, whole, rng)
            except Redraw as failure:
                cause = failure
        raise InputError(f"the {route} route found no usable audio in {DRAWS} draws; in the last, {cause}")
