"""The defaults and choices that both a flag and its job need. They stand apart so that parsing loads no job."""

import dataclasses

DEFAULT_FMR = 0.001
DEFAULT_REPORT_FMRS = (0.01, 0.001, 0.0001)
PAIR_RULES = ("both", "either")
PERIODS = ("day", "week", "month")
WHERE_SIGNS = ("<=", ">=", "!=", "<", ">", "=")
ATTRIBUTE_RULES = ("positive", "paper")
FACE_RULES = ("central", "largest", "only")
FIGURE_CONFIGS = {"engravings": "uowreg_engraving", "margins": "labellessface_bupt"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeNumbers:
    """The numbers that a probe takes, each under the name of its flag."""

    bins: int = 5
    seed: int = 0
    max_rows: int = 25_000
    neighbours: int = 5
    inverse_penalty: float = 1.0
    map_points: int = 1000
