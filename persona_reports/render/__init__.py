"""A report's figures as sentences, tables, charts and files."""
