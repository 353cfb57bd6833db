"""The rater's side of a campaign: getting in, being shown items, and storing the answers."""
