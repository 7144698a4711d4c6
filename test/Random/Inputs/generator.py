"""What the generators of C and of MLIR programs share."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Program:
    """Defines `program_NAME`. With `mlir`, the C text is its twin, which only the oracle runs."""

    name: str
    c: str
    mlir: str = ""
    features: frozenset[str] = frozenset()
    # How many statements and expressions the reducer can try to omit.
    parts: int = 0


class Generator:
    """A part that is omitted is still drawn and then dropped, so that the others stay the same."""

    def __init__(self, seed: int, omitted: frozenset[int], features: Sequence[str], known: Sequence[str]) -> None:
        self.seed, self.omitted = seed, omitted
        self.rng = random.Random(seed)
        # A few features a program, so that the refusal of one does not hide the others.
        self.features = list(features) or self.rng.sample(known, self.rng.randint(2, 6))
        self.pending = list(self.features)
        self.used: list[str] = []
        self.names = 0
        self.parts = 0

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def constant(self) -> str:
        return f"{self.pick(-1, 1) * self.rng.uniform(0.2, 1.3):.3f}"

    def next_feature(self) -> str:
        """Prefers the features that have not occurred yet."""
        if self.pending and self.chance(0.7):
            return self.pending.pop()
        return self.pick("branch", "counted", self.pick(*self.features))

    def open_part(self) -> int:
        """Numbers a statement or an expression before those within it."""
        self.parts += 1
        return self.parts - 1

    def keeps(self, part: int) -> bool:
        return part not in self.omitted
