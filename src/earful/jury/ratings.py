"""What listeners answered, and the scale that they answered on."""

import math
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

from earful.support.errors import EarfulError
from earful.support.kernels import Array

#: The ICBEN five-point scale, whose words also name the five classes of any scale.
ICBEN = ("not at all", "slightly", "moderately", "very", "extremely")


@dataclass(frozen=True)
class Scale:
    """A rating scale, with the ends `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise EarfulError(f"A scale runs from a lower to a higher number, not from {self.low:g} to {self.high:g}.")

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    def classes(self, ratings: npt.ArrayLike) -> Array:
        """0 to 4: the nearest category on a scale of 1 to 5, as in the train paper, and equal fifths of any other."""
        edges = np.arange(1.5, 5) if self == Scale(1, 5) else np.linspace(self.low, self.high, 6)[1:-1]
        return np.asarray(np.searchsorted(edges, ratings, side="right"))


@dataclass(frozen=True, slots=True)
class Answer:
    """A rating of `sound`; or, with `over`, the choice of `sound` as the more annoying of the two.

    Without a listener it is a panel's mean, whose deviation and number of listeners may be known, or one of several
    anonymous answers.
    """

    sound: str
    rating: float = math.nan
    listener: str = ""
    repeat: str = ""
    over: str = ""
    sd: float = math.nan
    listeners: float = math.nan
    #: Its row in the table, for messages.
    row: int = field(default=0, compare=False)
    #: The name of that table, if the ratings come from several.
    table: str = field(default="", compare=False)

    @property
    def place(self) -> str:
        return f"{self.table}, row {self.row}" if self.table else f"row {self.row}"


@dataclass(frozen=True)
class Ratings:
    answers: list[Answer]
    scale: Scale
    #: Sounds that must stay on one side of a split, such as excerpts of one recording, share a group.
    groups: dict[str, str] = field(default_factory=dict)
    #: What was assumed or left out in reading them.
    notes: list[str] = field(default_factory=list)
    simulated: bool = False
    #: What was rated, in words: the table, its column and its filter.
    source: str = ""
    #: "rising" if the question is one of annoyance, "falling" if it is one of its opposite, and else "auto".
    direction: str = "auto"

    @property
    def paired(self) -> bool:
        return bool(self.answers[0].over)

    @property
    def sounds(self) -> list[str]:
        return list(dict.fromkeys(name for answer in self.answers for name in (answer.sound, answer.over) if name))

    @property
    def listeners(self) -> list[str]:
        return list(dict.fromkeys(answer.listener for answer in self.answers if answer.listener))
