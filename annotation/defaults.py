"""Default values, kept apart from the models so that they can be read before Django is set up."""

# How long an invitation link works.
LINK_DAYS = 30
