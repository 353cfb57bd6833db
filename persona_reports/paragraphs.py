"""Text in paragraphs with headings, such as a report's methods."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pydantic import GetCoreSchemaHandler


class Paragraph(NamedTuple):
    """A paragraph, and the few words that open it."""

    heading: str
    text: str


class Paragraphs(str):
    """Plain text in JSON and in files, which keeps its paragraphs apart for a page to show."""

    paragraphs: Sequence[Paragraph]

    def __new__(cls, paragraphs: Sequence[Paragraph]) -> Self:
        """Join the paragraphs, each after its heading."""
        text = "\n\n".join(f"{paragraph.heading}. {paragraph.text}" for paragraph in paragraphs)
        joined = super().__new__(cls, text)
        joined.paragraphs = paragraphs
        return joined

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.paragraphs,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        """Have the API's schema describe this as text."""
        return handler(str)
