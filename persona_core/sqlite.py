"""The SQLite library that opens Foil's database.

Before version 3.51.3, SQLite can corrupt a database when a checkpoint and a commit meet, and many
systems still ship such a version. Foil uses the one inside `pysqlite3`, and leaves Python's
`sqlite3` as it is for a host program.

Open Foil's database and its copies only with `driver`. Two SQLite libraries in one process release
each other's locks. `pysqlite3` keeps all temporary storage in memory, including `VACUUM`'s copy
and a database with an empty name.
"""

from persona_core.errors import FoilError

try:
    from pysqlite3 import dbapi2 as driver
except ImportError:
    # It has no wheel for Linux on ARM or for Intel Macs. There, Python's must be new enough.
    from sqlite3 import dbapi2 as driver

__all__ = ["VERSION", "check_version", "driver"]

VERSION: str = driver.sqlite_version
OLDEST_SOUND_VERSION = (3, 51, 3)


def check_version() -> None:
    """Refuse a library that can corrupt the database."""
    if driver.sqlite_version_info >= OLDEST_SOUND_VERSION:
        return
    needed = ".".join(map(str, OLDEST_SOUND_VERSION))
    raise FoilError(
        f"SQLite {driver.sqlite_version} can corrupt a database, and Foil needs {needed} or later. "
        "Run: pip install --force-reinstall --only-binary :all: pysqlite3. "
        "If there is none for this machine, use a Python with a newer SQLite, such as "
        "conda-forge's, or set DATABASE_URL to use PostgreSQL."
    )
