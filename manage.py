#!/usr/bin/env python
from persona_site.cli import main

if __name__ == "__main__":
    main()
