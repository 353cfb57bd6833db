"""Default values, kept apart from the statistics so that showing them loads nothing heavy."""

# The alt-test's allowance for a judge being cheaper than a person.
DEFAULT_EPSILON = 0.15
# The width of the interval for which further ratings are planned.
DEFAULT_WIDTH = 0.3
SELF_CHECK_ITEMS = 30
# What the grader is called when raters audit it as a judge.
GRADER = "the grader"
