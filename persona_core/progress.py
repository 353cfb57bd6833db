"""Long work says how far it has got, to whoever listens."""

from collections.abc import Callable

listeners: list[Callable[[str], object]] = []


def report(text: str) -> None:
    """Pass a line such as "Storing the replies: 2,000" to every listener."""
    for listener in listeners:
        listener(text)
