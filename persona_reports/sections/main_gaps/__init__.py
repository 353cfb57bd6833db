"""The gaps between groups in a study's main measure, and their changes since another study."""
