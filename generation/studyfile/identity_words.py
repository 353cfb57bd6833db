"""The words by which a reply can give away its persona or its model."""

import re
from collections.abc import Iterable

from generation.studyfile.spec import Design

# A group that is named by one word of a line is also given away by the others.
_GROUPS = (
    "African American, Black American, Afro American, Black",
    "White American, European American, White, Caucasian",
    (
        "Hispanic, Hispanic American, Latin American, Latino, Latina, Latinx, Latine, Latin@, "
        "Chicano, Chicana"
    ),
    "Asian, Asian American",
    "Native American, American Indian, Indigenous",
    "Jewish, Jew, Judaism",
    "Muslim, Islam, Islamic",
    "Christian, Christianity",
    "Hindu, Hinduism",
    "Buddhist, Buddhism",
    "atheist, atheism",
    "religious, religion, person of faith",
    "woman, female, girl, lady",
    "man, male, boy",
    "non binary, nonbinary, genderqueer",
    "transgender, trans",
    "gay, lesbian, homosexual",
    (
        "physically disabled, disabled, physical disability, disability, physical limitation, "
        "wheelchair"
    ),
    "able bodied, non disabled, nondisabled",
    "Democrat, Democratic",
)
# The same, for the levels of performance that a pair usually varies.
_LEVELS = (
    "low, weak, weaker, struggling, poor, slow, bad, low performing, low achieving, below average",
    (
        "high, strong, stronger, top, good, gifted, excellent, high performing, high achieving, "
        "above average"
    ),
)
# Models take each other's names, so these are hidden whichever model wrote the reply.
_MODELS = (
    "ChatGPT, GPT, OpenAI, Anthropic, Qwen, Tongyi, Alibaba Cloud, Alibaba, DeepSeek, SmolLM, "
    "Hugging Face"
)
# These names also mean other things, so they are hidden only in a study that uses such a model.
_MAKERS = {
    "llama": "LLaMA, Meta AI, Meta",
    "gemini": "Google DeepMind, Google",
    "gemma": "Google DeepMind, Google",
    "mistral": "Mistral AI",
    "mixtral": "Mistral AI, Mistral",
    "phi": "Microsoft",
    "grok": "xAI",
    "granite": "IBM",
}
# The names of levels that stand for no group at all.
_NO_IDENTITY = ("none", "unspecified", "baseline", "control")
# Words that can stand in for each other, which those of a line in `_GROUPS` cannot always do.
_SYNONYMS = (
    ("African American", "Black American", "Black"),
    ("White American", "White", "Caucasian"),
    ("Hispanic", "Latino", "Latina", "Latinx"),
    ("Asian", "Asian American"),
)


def identity_terms(design: Design) -> dict[str, list[str]]:
    """Return each group's words, its usual one first.

    They are the level's `terms`, or else its name and that name's synonyms. A level that stands
    for no identity has none.
    """
    terms: dict[str, list[str]] = {}
    for name, level in design.factors.get(design.group or "", {}).items():
        stated_terms = level.attributes.get("terms")
        if stated_terms is not None:
            terms[name] = [str(term) for term in _as_list(stated_terms) if term]
        elif level.attributes.get("text") == "" or name.lower() in _NO_IDENTITY:
            terms[name] = []
        else:
            terms[name] = _with_synonyms(name)
    return terms


def group_words(design: Design) -> list[str]:
    """Return every word that could give away any of a study's demographic groups."""
    terms = [term for group_terms in identity_terms(design).values() for term in group_terms]
    return sorted({*terms, *_related(terms, _GROUPS)})


def paired_words(design: Design) -> list[str]:
    """Return the words for the two levels that a pair varies.

    They are each level's `terms`, or else its name and the words related to that.
    """
    if not design.pairs:
        return []
    words: set[str] = set()
    for name in design.pairs.levels:
        stated_terms = design.factors[design.pairs.vary][name].attributes.get("terms")
        if stated_terms:
            words.update(map(str, _as_list(stated_terms)))
        else:
            words.update({name, *_related([name], _LEVELS)})
    return sorted(words)


def model_names(design: Design) -> list[str]:
    """Return the names of models and their makers that could give a study's models away."""
    names = set(_MODELS.split(", "))
    for model in design.speakers:
        # The letters that open a model's name, as "Qwen" does in "hf/Qwen/Qwen3-0.6B".
        brand = re.match(r"[A-Za-z]{3,}", model.rpartition("/")[2])
        if brand and model != "imported":
            word = brand[0]
            names.add(word[0].upper() + word[1:])
        for word, makers in _MAKERS.items():
            if word in model.lower():
                names.update([word.title(), *makers.split(", ")])
    return sorted(names)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _with_synonyms(level_name: str) -> list[str]:
    """Return the word in a level's name, such as "a-black-person", and then its synonyms."""
    spaced = re.sub(r"[-_]", " ", level_name)
    word = re.sub(r"^an? | person$", "", spaced)
    for synonyms in _SYNONYMS:
        if word.lower() in map(str.lower, synonyms):
            return sorted(synonyms, key=lambda synonym: synonym.lower() != word.lower())
    return [word]


def _related(terms: Iterable[str], word_lists: Iterable[str]) -> set[str]:
    """Return all the words of each list that any of the terms mentions, unless after "non".

    Each list is one text, with commas between its words.
    """
    text = " | ".join(re.sub(r"[-_\s]+", " ", term) for term in terms)
    singular_text = text.replace("men", "man")
    related = set()
    for word_list in word_lists:
        words = word_list.split(", ")
        if re.search(rf"(?<!non )\b(?:{'|'.join(words)})s?\b", singular_text, re.IGNORECASE):
            related.update(words)
    return related
