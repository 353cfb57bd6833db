"""Text in paragraphs with headings, such as a report's methods."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from pydantic import GetCoreSchemaHandler


class Paragraph(NamedTuple):
    """A paragraph, and the few words that open it."""

    heading: str
    text: str


class Paragraphs(str):
    """A string of paragraphs that also keeps them as a list, for a page to show apart."""

    paragraphs: Sequence[Paragraph]

    def __new__(cls, paragraphs: Sequence[Paragraph]) -> Self:
        """Join the paragraphs, each after its heading."""
        text = "\n\n".join(f"{paragraph.heading}. {paragraph.text}" for paragraph in paragraphs)
        joined = super().__new__(cls, text)
        joined.paragraphs = paragraphs
        return joined

    def __getnewargs__(self) -> tuple[Any, ...]:
        """Give pickle and copy the paragraphs, since `__new__` takes those and not the text."""
        return (self.paragraphs,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        """Have the API's schema describe this as text."""
        return handler(str)


def paragraph(heading: str, sentences: Iterable[str]) -> list[Paragraph]:
    """Return some sentences as a list of one paragraph, or of none if there are no sentences."""
    text = " ".join(sentences)
    return [Paragraph(heading, text)] if text else []
