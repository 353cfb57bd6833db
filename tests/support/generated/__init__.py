"""Whole studies with a known truth, drawn from a seed and run through Foil's own code.

`plans` draws a design, `model` draws the values behind its replies, `oracle` sizes the planted gap,
and `studies` puts the three together. `replies` and `ratings` write the files, and `running`
imports them and asks for reports. `truth` works out any true gap, and `scoring` sets the reports
against it. Only `running` needs Django, and nothing here uses Foil's statistics.
"""
