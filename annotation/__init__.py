"""Campaigns, in which people rate a sample of a study's items, and the pages where they do so."""

# The `foil` command looks for this line, since other distributions use the same package name.
DISTRIBUTION = "persona-foil"
