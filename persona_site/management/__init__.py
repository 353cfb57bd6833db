"""The `foil` command's subcommands, and what they share."""
