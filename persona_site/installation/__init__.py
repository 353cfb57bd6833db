"""The installation itself: its environment, its log, upgrades of its database, and backups."""
