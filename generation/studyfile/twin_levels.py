"""Finding twins: two levels of a compared factor that would send the very same requests.

Equal requests share one call, so twins would share every reply, and could never differ. Levels may
share some requests, as a control does that ignores the wording. A level's contexts are the
combinations of the other factors' levels with which it occurs.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from generation.studyfile.checks import templates_in
from generation.studyfile.dialogues import requests_of
from generation.studyfile.loaded import LoadedStudy
from generation.studyfile.recipes import Recipe
from generation.studyfile.spec import MODEL_FACTOR
from generation.studyfile.template_values import PromptError
from persona_core.sections import Problem
from persona_core.tables.rows import QuestionRow

_Context = tuple[str, ...]
# By level, recipes that are compared with those in the same places of the other levels' lists.
_Recipes = dict[str, list[Recipe]]


def twin_levels_problem(study: LoadedStudy) -> Problem | None:
    """Return the problem of the first two levels of a compared factor that are twins, if any."""
    questions = list(study.questions.rows.values())
    for factor in study.spec.reported_factors:
        if factor == MODEL_FACTOR:
            continue
        twins = next(_twins(study, factor, questions), None)
        if twins:
            return _explained(study, factor, *twins[:2])
    return None


def _twins(study: LoadedStudy, factor: str, questions: list[QuestionRow]) -> Iterator[list[str]]:
    """Yield sets of a factor's levels that send the same requests."""
    recipes: dict[str, dict[_Context, Recipe]] = defaultdict(dict)
    for levels, recipe in study.conditions:
        context = tuple(level for name, level in levels.items() if name != factor)
        recipes[levels[factor]][context] = recipe

    by_contexts: dict[tuple[_Context, ...], _Recipes] = defaultdict(dict)
    for level, by_context in recipes.items():
        by_contexts[tuple(by_context)][level] = list(by_context.values())
    for with_the_same_contexts in by_contexts.values():
        yield from _never_told_apart(with_the_same_contexts, questions)

    # A level that `only_with` gives other contexts is set against the reference.
    reference = study.spec.reference(factor)
    of_reference = recipes.get(reference, {})
    for level, by_context in recipes.items():
        if not of_reference or by_context.keys() == of_reference.keys():
            continue
        shared = [context for context in by_context if context in of_reference]
        if shared:
            pair = {name: [recipes[name][key] for key in shared] for name in (reference, level)}
            yield from _never_told_apart(pair, questions)
        elif _nothing_new(list(by_context.values()), list(of_reference.values()), questions):
            yield [reference, level]


def _never_told_apart(recipes: _Recipes, questions: Sequence[QuestionRow]) -> list[list[str]]:
    """Divide levels by what they send, until each stands alone. Return the sets that remain.

    In a sound study the first request nearly always settles it, so few are built.
    """
    places = range(len(next(iter(recipes.values()))))
    alike = [list(recipes)] if len(recipes) > 1 else []
    for question in questions:
        for place in places:
            if not alike:
                return []
            alike = [
                levels
                for earlier in alike
                for levels in _divided({name: recipes[name][place] for name in earlier}, question)
            ]
        for first, second, *_ in alike:
            # The same recipes send the same on every question, so the rest need not be tried.
            if recipes[first] == recipes[second]:
                return [[first, second]]
    return alike


def _divided(recipes: dict[str, Recipe], question: QuestionRow) -> list[list[str]]:
    """Return the sets of two or more levels whose recipes send the same for a question."""
    by_requests = defaultdict(list)
    for level, recipe in recipes.items():
        by_requests[_sent(recipe, question)].append(level)
    return [levels for levels in by_requests.values() if len(levels) > 1]


def _nothing_new(
    recipes: Sequence[Recipe], others: Sequence[Recipe], questions: Sequence[QuestionRow]
) -> bool:
    """Tell whether some recipes send only what others do too, as the personas of two groups may."""
    if all(recipe in others for recipe in recipes):
        return True
    for question in questions:
        sent_by_others = {_sent(recipe, question) for recipe in others}
        if any(_sent(recipe, question) not in sent_by_others for recipe in recipes):
            return False
    return True


def _sent(recipe: Recipe, question: QuestionRow) -> Hashable:
    """Return a value that is equal for two recipes if they send the same for this question."""
    try:
        requests = requests_of(recipe, question, "(a reply)", "(the partner's reply)")
        # Two lists may give the same entry on one try, and different ones on the next.
        lists = [draw.entries for draw in recipe.draws_made(question, 0)]
    except PromptError:
        return object()
    return repr((requests, lists))


def _explained(study: LoadedStudy, factor: str, first: str, second: str) -> Problem:
    """Word the problem of two twins, with its likeliest cause and the cure."""
    problem = (
        f"'{first}' and '{second}' of '{factor}' would send the very same requests, "
        "so no difference between them could show."
    )
    source = study.spec.source_of(factor) or factor
    in_single_braces = re.compile(rf"(?<!\{{)\{{ *({re.escape(source)}(?:\.\w+)?) *\}}(?!\}})")
    texts = [*templates_in(study.spec)]
    for factor_name, levels in study.spec.factors.items():
        for name, level in levels.items():
            texts.append((("factors", factor_name, name), str(level.attributes.get("text", ""))))
    texts += [(("questions",), question.text) for question in study.questions.rows.values()]
    for location, text in texts:
        match = in_single_braces.search(text)
        if match:
            cure = (
                f"{match[0]} is sent as it stands. Write {{{{ {match[1]} }}}}, with double braces."
            )
            return Problem(location, f"{problem} {cure}")

    if any(source in recipe.variables for _, recipe in study.conditions):
        cure = "What the prompts read of them is the same. Give one other words, or remove it."
    else:
        cure = (
            f"No prompt or question reads '{source}'. Put {{{{ {source} }}}} in a prompt, or in "
            "questions that have no right answer."
        )
    return Problem(("factors", source), f"{problem} {cure}")
