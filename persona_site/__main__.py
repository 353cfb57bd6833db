"""Lets `python -m persona_site` stand for the `foil` command."""

from persona_site.cli import main

main()
