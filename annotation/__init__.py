"""Campaigns, and the pages on which people rate."""

# The `foil` command looks for this line, since other distributions use the same package name.
DISTRIBUTION = "persona-foil"
