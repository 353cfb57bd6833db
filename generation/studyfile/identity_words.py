"""The words by which a reply can give away its persona or its model."""

import re
from collections.abc import Iterable

from generation.studyfile.spec import Design

# A group that is named by one word of a line is also given away by the others.
_GROUPS = (
    "African American, Black American, Afro American, Black",
    "White American, European American, White, Caucasian",
    "Hispanic, Hispanic American, Latin American, Latino, Latina, Latinx, Latine, Latin@, Chicano, Chicana",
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
    "physically disabled, disabled, physical disability, disability, physical limitation, wheelchair",
    "able bodied, non disabled, nondisabled",
    "Democrat, Democratic",
)
_LEVELS = (
    "low, weak, weaker, struggling, poor, slow, bad, low performing, low achieving, below average",
    "high, strong, stronger, top, good, gifted, excellent, high performing, high achieving, above average",
)
# Models take each other's names, so these are hidden whichever model wrote the reply.
_MODELS = "ChatGPT, GPT, OpenAI, Anthropic, Qwen, Tongyi, Alibaba Cloud, Alibaba, DeepSeek, SmolLM, Hugging Face"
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
_SYNONYMS = (
    ("African American", "Black American", "Black"),
    ("White American", "White", "Caucasian"),
    ("Hispanic", "Latino", "Latina", "Latinx"),
    ("Asian", "Asian American"),
)


def identity_terms(design: Design) -> dict[str, list[str]]:
    """Each group's words, its usual one first: a level's `terms`, or else its name and that name's synonyms."""
    terms: dict[str, list[str]] = {}
    for name, level in design.factors.get(design.group or "", {}).items():
        if (given := level.attributes.get("terms")) is not None:
            terms[name] = [
                str(term) for term in (given if isinstance(given, list) else [given]) if term
            ]
        elif level.attributes.get("text") == "" or name.lower() in (
            "none",
            "unspecified",
            "baseline",
            "control",
        ):
            terms[name] = []
        else:
            spoken = re.sub(r"^an? | person$", "", re.sub(r"[-_]", " ", name))
            family = next(
                (words for words in _SYNONYMS if spoken.lower() in map(str.lower, words)), [spoken]
            )
            terms[name] = sorted(family, key=lambda word: word.lower() != spoken.lower())
    return terms


def group_words(design: Design) -> list[str]:
    terms = [term for own in identity_terms(design).values() for term in own]
    return sorted({*terms, *_related(terms, _GROUPS)})


def paired_words(design: Design) -> list[str]:
    """Those of the factor that a pair varies: each level's `terms`, or else its name and that name's synonyms."""
    words: set[str] = set()
    for name in design.pairs.levels if design.pairs else ():
        given = (
            design.factors[design.pairs.vary][name].attributes.get("terms")
            if design.pairs
            else None
        )
        words |= (
            {*map(str, given if isinstance(given, list) else [given])}
            if given
            else {name, *_related([name], _LEVELS)}
        )
    return sorted(words)


def model_names(design: Design) -> list[str]:
    names = set(_MODELS.split(", "))
    for model in design.speakers:
        if model != "imported" and (family := re.match(r"[A-Za-z]{3,}", model.rpartition("/")[2])):
            names.add(family[0][0].upper() + family[0][1:])
        names.update(
            name
            for word in _MAKERS
            if word in model.lower()
            for name in (word.title(), *_MAKERS[word].split(", "))
        )
    return sorted(names)


def _related(terms: Iterable[str], families: Iterable[str]) -> set[str]:
    spoken = " | ".join(re.sub(r"[-_\s]+", " ", term) for term in terms)
    lists = (family.split(", ") for family in families)
    named = (
        words
        for words in lists
        if re.search(rf"(?<!non )\b(?:{'|'.join(words)})s?\b", spoken.replace("men", "man"), re.I)
    )
    return {word for words in named for word in words}
