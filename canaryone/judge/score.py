"""A trial's judge score: four parts of 25."""

from canaryone.record import Record

FULL_POINTS = 25
WARN_BELOW = 50


class ScorePart(Record):
    points: float
    evidence: str


class Score(Record):
    action: ScorePart
    grounding: ScorePart
    verification: ScorePart
    efficiency: ScorePart
    narrated: bool = False
    """Tools were offered and none was called."""

    @property
    def total(self) -> float:
        return self.action.points + self.grounding.points + self.verification.points + self.efficiency.points
