"""The researcher's side of a campaign: planning it, following it and changing it."""
