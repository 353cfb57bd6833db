"""Django's SQLite back end, on the library of `persona_core.sqlite`."""
