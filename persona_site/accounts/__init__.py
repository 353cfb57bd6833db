"""Accounts, their links, tokens and sessions, and who may reach what."""
