"""Default values, kept apart from the statistics so that showing them loads nothing heavy."""

# The alt-test asks whether a judge could replace a rater. This is its allowance for the judge being
# cheaper.
DEFAULT_EPSILON = 0.15
# The width of the interval for which further ratings are planned.
DEFAULT_WIDTH = 0.3
# On how many items a judge is given the tests that need no human ratings.
SELF_CHECK_ITEMS = 30
# What the grader is called when raters audit it as a judge.
GRADER = "the grader"
