"""The tables of campaigns, their raters and their ratings."""

from annotation.models.campaigns import (
    Campaign,
    Consent,
    ConsentText,
    Control,
    OutdatedItem,
    Rater,
    Sampled,
    Withdrawal,
)
from annotation.models.ratings import Adjudication, Rating, Seat, Turn

__all__ = [
    "Adjudication",
    "Campaign",
    "Consent",
    "ConsentText",
    "Control",
    "OutdatedItem",
    "Rater",
    "Rating",
    "Sampled",
    "Seat",
    "Turn",
    "Withdrawal",
]
