"""Template filters for the rater's pages."""
