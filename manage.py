#!/usr/bin/env python
"""The `foil` command, under the name that Django projects give it."""

from persona_site.cli import main

if __name__ == "__main__":
    main()
