"""Embeddings and perplexities for the analyses of roles.

Commands work them out and store them. Reports only read them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from generation.models import Study
from persona_core.database import chunks, look_up
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_reports.models import TextFeature

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
LANGUAGE_MODEL = "hf/distilbert/distilgpt2"
NO_EMBEDDINGS_NOTE = (
    "It needs text embeddings. The command and the Python library make them with a report, "
    "where the local extra is installed and the hub can be reached."
)
_ROWS_PER_INSERT = 500


def persona_sentences(study: Study, personas: Sequence[str]) -> list[str]:
    """Return the sentence that stands for each persona, such as "You are a nurse."."""
    levels = study.design.factors[study.design.persona_factor]
    return [f"You are {levels[name].attributes.get('text') or name}." for name in personas]


def question_texts(study: Study) -> list[str]:
    """Return the texts of a study's current questions, in the order of their keys."""
    questions = study.questions.exclude(position=None).order_by("key")
    return list(questions.values_list("text", flat=True))


def stored_vectors(model: str, texts: Sequence[str]) -> np.typing.NDArray[np.float32] | None:
    """Return a model's stored vector for each text, or None if any is missing."""
    keys = [_key(model, text) for text in texts]
    vectors = look_up(TextFeature, "key", keys, "vector")
    if not all(key in vectors for key in keys):
        return None
    return np.array([np.frombuffer(vectors[key], np.float32) for key in keys])


def needs_texts(study: Study) -> bool:
    """Tell whether a study names an analysis that uses embeddings or perplexities."""
    return bool({"role-regressions", "persona-search"} & set(study.design.analyses))


def prepare_texts(study: Study, tell: Callable[[str], None]) -> None:
    """Compute and store the embeddings and perplexities that a study's analyses need.

    A model that is unavailable is skipped. `tell` is given each line of progress to show.
    """
    if not needs_texts(study):
        return
    personas = list(study.design.factors[study.design.persona_factor])
    sentences = persona_sentences(study, personas)
    texts_by_model = {EMBEDDER: [*sentences, *question_texts(study)], LANGUAGE_MODEL: sentences}
    for model, texts in texts_by_model.items():
        if stored_vectors(model, texts) is not None:
            continue
        tell(f"Reading the prompts with {model}.")
        try:
            _compute_and_store(model, texts)
        except (ImportError, OSError, FoilError) as error:
            tell(
                f"Note: {model} is not available ({type(error).__name__}), "
                "so the report leaves out what needs it."
            )


def _compute_and_store(model: str, texts: list[str]) -> None:
    """Store each text's embedding or, for the language model, its log perplexity."""
    from generation.backends.local.texts import embeddings, log_perplexities

    vectors = embeddings(model, texts) if model == EMBEDDER else log_perplexities(model, texts)
    for chunk in chunks(zip(texts, vectors, strict=True), _ROWS_PER_INSERT):
        features = [
            TextFeature(key=_key(model, text), vector=np.array(vector, np.float32).tobytes())
            for text, vector in chunk
        ]
        TextFeature.objects.bulk_create(features, ignore_conflicts=True)


def _key(model: str, text: str) -> str:
    return content_key("text", [model, text])
