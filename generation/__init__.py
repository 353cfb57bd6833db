"""From a study file to graded replies."""

# The `foil` command looks for this line, since other distributions use the same package name.
DISTRIBUTION = "persona-foil"
