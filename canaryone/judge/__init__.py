"""Computed and judged scores for a trial."""

from canaryone.judge.briefing import RUBRIC_VERSION, JudgeInput
from canaryone.judge.grading import Unjudged, grade

__all__ = ["RUBRIC_VERSION", "JudgeInput", "Unjudged", "grade"]
