"""Studies, and the replies that models give in them."""

# The `foil` command looks for this line, since other distributions use the same package name.
DISTRIBUTION = "persona-foil"
