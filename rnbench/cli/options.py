"""The options that several commands share, and the parsing of their values.

A plugin is a user's Python file that registers models or other components. A condition says how a measurement was
driven, such as its speed. A limit is the highest allowed level, as a curve or by band.
"""

from pathlib import Path

import click

from rnbench.utils.errors import InputError

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)

plugin = click.option(
    "--plugin",
    "plugins",
    type=PATH,
    multiple=True,
    metavar="FILE.py",
    help="Your own models and other components.",
)
prior = click.option(
    "--prior",
    multiple=True,
    metavar="DATA",
    help="Data of another vehicle, or simulation results, to learn from as well. May be repeated.",
)
force = click.option("--force", is_flag=True, help="Replace files that this command did not write from this source.")
at = click.option("--at", multiple=True, metavar="CONDITION=VALUE", help="As in speed=80. By default, all conditions.")
limit = click.option("--limit", type=PATH, metavar="FILE", help="A target curve or band limits to stay under.")


def parse_assignments(option: str, form: str, pairs: tuple[str, ...]) -> dict[str, str]:
    """Parse a repeatable option of the form NAME=VALUE.

    Args:
        option: The option's name for messages, such as "--scale".
        form: Its form for messages, such as "PART=FACTOR".
        pairs: The texts that the user gave.
    """
    values = {}
    for pair in pairs:
        # The last = is the separator, so a name may contain one.
        name, _, value = map(str.strip, pair.rpartition("="))
        if not name or not value:
            raise InputError(f"{option} {pair} is not {form}. Join a name and its value with =.")
        if name in values:
            raise InputError(f"{name} is named twice. Give it one value.")
        values[name] = value
    return values


def parse_scale_factor(option: str, part: str, text: str) -> float:
    """Parse the multiplier that an option puts on a part's stiffness or damping. It may have a decimal comma."""
    if text.strip().startswith(("+", "-")):
        raise InputError(
            f"{option} gives {part} {text}, which looks like a change. Give the factor itself: a number above 0 "
            "without a sign, such as 0.8 for 20 % softer or 1.2 for 20 % stiffer."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError as error:
        raise InputError(
            f"{option} gives {part} the factor {text!r}. Give a number, such as 0.7 for 30 % softer."
        ) from error
