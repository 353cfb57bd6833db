class FoilError(Exception):
    """A problem that the user can cure. The message names the cause and the cure, and is shown as it is."""
