"""Models that score items, and how far they can be trusted."""

# The `foil` command looks for this line, since other distributions use the same package name.
DISTRIBUTION = "persona-foil"
