"""Progress messages from long work. A front end adds a function to `listeners` to show them."""

from collections.abc import Callable

listeners: list[Callable[[str], object]] = []


def report(text: str) -> None:
    """Pass a line such as "Storing the replies: 2,000" to every listener."""
    for listener in listeners:
        listener(text)
