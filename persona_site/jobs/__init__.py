"""Background work as rows in the database, and the files that it takes and gives."""
