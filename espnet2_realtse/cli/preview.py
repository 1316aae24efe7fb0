"""Write a page of training examples to listen to, with spectrograms and what was drawn for each.

Run it where run.sh ran stage 1. If the config needs audio of stage 2, what is missing of it is made first.
"""

import argparse
import logging
from pathlib import Path

from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.files import write_text

log = logging.getLogger(__name__)

MOST_EXAMPLES = 200  # about 30 MB of page
RECIPE_OPTIONS = ("datadir", "dumpdir", "train_set", "enh_args")


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a training config")
    parser.add_argument("-o", "--output", type=Path, default=Path("preview.html"), metavar="PAGE.html")
    parser.add_argument("--count", type=int, default=12, help="examples for each phase (default: 12)")
    parser.add_argument("--phase", metavar="NAME", help="one phase of a curriculum (default: all)")
    for name in RECIPE_OPTIONS:
        parser.add_argument(f"--{name}", help="as for run.sh")
    return parser


def run(args: argparse.Namespace) -> None:
    if not 1 <= args.count <= MOST_EXAMPLES:
        raise InputError(f"--count must lie between 1 and {MOST_EXAMPLES}, not {args.count}")
    if args.output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{args.output}: the page's name must end in .html")
    from espnet2_realtse.mixing import Mixer
    from espnet2_realtse.mixing.page import render_page
    from espnet2_realtse.recipe.options import Options
    from espnet2_realtse.recipe.stages import Recipe

    given = {name: value for name in RECIPE_OPTIONS if (value := getattr(args, name))}
    options = Options.parse({"enh_config": args.config, "stage": 4, **given}, "")
    recipe = Recipe(options, show=log.info)
    phases = {phase.folder.partition("_")[2]: phase.config for phase in recipe.phases}
    if args.phase and args.phase not in phases:
        raise InputError(
            f"{args.config}: has no phase {args.phase!r}; {suggest(args.phase, filter(None, phases))}"
        )

    sections = {}
    for name in [args.phase] if args.phase else phases:
        recipe.data.check_mixing(phases[name])
        config = recipe.data.training_mixing(phases[name])
        mixer = Mixer(config, recipe.data.sources(options.train_set), phases[name].seed)
        sections[name] = [mixer.example(1, index) for index in range(args.count)]
    write_text(args.output, render_page(f"Training examples of {args.config.name}", sections))
    log.info("Wrote %s", args.output)
