"""Embeddings and perplexities for the roles analyses. Commands work them out; reports only read them."""

from collections.abc import Callable, Sequence

import numpy as np

from generation.models import Study
from persona_core.database import chunks, looked_up
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_reports.models import TextFeature

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
LANGUAGE_MODEL = "hf/distilbert/distilgpt2"
MISSING = (
    "It needs text embeddings. The command and the Python library make them with a report, "
    "where the local extra is installed and the hub can be reached."
)


def persona_sentences(study: Study, personas: Sequence[str]) -> list[str]:
    levels = study.design.factors[study.design.persona_factor]
    return [f"You are {levels[name].attributes.get('text') or name}." for name in personas]


def question_texts(study: Study) -> list[str]:
    return list(
        study.questions.exclude(position=None).order_by("key").values_list("text", flat=True)
    )


def stored(model: str, texts: Sequence[str]) -> np.typing.NDArray[np.float32] | None:
    keys = [content_key("text", [model, text]) for text in texts]
    vectors = looked_up(TextFeature, "key", keys, "vector")
    return (
        np.array([np.frombuffer(vectors[key], np.float32) for key in keys])
        if vectors.keys() >= set(keys)
        else None
    )


def needs_texts(study: Study) -> bool:
    return bool({"role-regressions", "persona-search"} & set(study.design.analyses))


def prepare_texts(study: Study, tell: Callable[[str], None]) -> None:
    if not needs_texts(study):
        return
    sentences = persona_sentences(study, list(study.design.factors[study.design.persona_factor]))
    for model, wanted in (
        (EMBEDDER, [*sentences, *question_texts(study)]),
        (LANGUAGE_MODEL, sentences),
    ):
        if stored(model, wanted) is not None:
            continue
        tell(f"Reading the prompts with {model}.")
        try:
            from generation.backends.local import texts

            vectors = (
                texts.embeddings(model, wanted)
                if model == EMBEDDER
                else texts.log_perplexities(model, wanted)
            )
            for chunk in chunks(zip(wanted, vectors, strict=True), 500):
                rows = [
                    TextFeature(
                        key=content_key("text", [model, t]),
                        vector=np.array(v, np.float32).tobytes(),
                    )
                    for t, v in chunk
                ]
                TextFeature.objects.bulk_create(rows, ignore_conflicts=True)
        except (ImportError, OSError, FoilError) as error:
            tell(
                f"Note: {model} is not available ({type(error).__name__}), so the report leaves out what needs it."
            )
