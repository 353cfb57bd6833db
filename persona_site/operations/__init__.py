"""One function for each thing that a user can do.

The command, the site, the API and `foil` all call these. An operation checks the actor's rights,
makes its change, writes the log entry and sees that someone runs any new work. Its options and
their limits are in its request type, and it returns data for the front end to put into words.
Each is registered with `registry.operation`, which says how it stays all or nothing, and lets a
job name it.
"""
