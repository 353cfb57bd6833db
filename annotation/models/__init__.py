from annotation.models.campaigns import Campaign, Consent, ConsentText, Control, Rater, Sampled
from annotation.models.ratings import Adjudication, Rating, Seat, Turn

__all__ = [
    "Adjudication",
    "Campaign",
    "Consent",
    "ConsentText",
    "Control",
    "Rater",
    "Rating",
    "Sampled",
    "Seat",
    "Turn",
]
