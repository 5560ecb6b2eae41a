"""How much of a fit is done, as one fraction that only rises."""

from __future__ import annotations

# A stage that does not say otherwise takes this share of the work left, which leaves room for any that follow.
_DEFAULT_SHARE = 0.5
# A stage of unknown length is taken to be half done after this many steps.
_TYPICAL_STEPS = 10
_BATCH = "fitting"


class Progress:
    """A fit is a sequence of stages. Where a stage is a batch, `parts` holds the progress of each of its fits."""

    def __init__(self) -> None:
        self.start = self.width = self.position = 0.0
        self.stage: str | None = None
        self.steps: tuple[int, int | None] | None = None
        self.is_expected = False
        self.parts: list[Progress] = []

    @property
    def fraction(self) -> float:
        parts = self.parts
        position = sum(part.fraction for part in parts) / len(parts) if parts else self.position
        return self.start + self.width * position

    def begin(self, stage: str, share: float, total: int | None = None, is_expected: bool = False) -> None:
        end, self.position, self.parts = self.start + self.width, 0.0, []
        self.start, self.width = end, (1 - end) * share
        self.stage, self.steps, self.is_expected = stage, (0, total) if total else None, is_expected

    def _enter(self, stage: str) -> bool:
        """Whether this stage counts. Those within an expected one that has steps to go do not."""
        if stage != self.stage:
            if self.is_expected and self.position < 1 and (self.steps is None or self.steps[1]):
                return False
            self.begin(stage, _DEFAULT_SHARE)
        return True

    def step(self, stage: str, iteration: int, total: int | None) -> None:
        if self._enter(stage):
            self.steps = iteration, total
            self.within_step(0)

    def within_step(self, share: float) -> None:
        if self.steps:
            done, total = self.steps[0] + share, self.steps[1]
            self.position = max(self.position, min(done / (total or done + _TYPICAL_STEPS), 1))

    def split(self, count: int) -> list[Progress]:
        """The parts of a batch. It is the stage that was just expected, or else a new one."""
        parts = [Progress() for _ in range(count)]
        if self.parts:
            self.begin(_BATCH, _DEFAULT_SHARE)
        if (self.is_expected and not self.position and not self.parts) or self._enter(_BATCH):
            self.parts, self.is_expected = parts, False
        return parts

    def finish(self) -> None:
        self.start, self.width, self.parts = 1.0, 0.0, []
