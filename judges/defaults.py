"""Default values, kept apart from the statistics so that showing them loads nothing heavy."""

# The alt-test asks whether a judge could replace a rater. This is its allowance for the judge being
# cheaper.
DEFAULT_EPSILON = 0.15
# The width of the interval for which further ratings are planned.
DEFAULT_WIDTH = 0.3
# On how many items a judge is first given the tests that need no human ratings. While one of them
# is undecided its items are doubled, for at most this many rounds and items.
SELF_CHECK_ITEMS = 30
SELF_CHECK_ROUNDS = 4
MAX_SELF_CHECK_ITEMS = 2000
# What the grader is called when raters audit it as a judge.
GRADER = "the grader"
