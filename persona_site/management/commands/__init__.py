"""One module for each subcommand. `persona_site.cli.COMMANDS` has their summaries."""
