"""Writing a generated study's replies as the rows of a file.

A reply is a dozen random words, and then a filler word as often as its length needs. A marked word
and an echoed name each take the place of a filler. So a gap in length changes no word's chance of
being in a reply, and a gap in a word or in refusals changes no length.
"""

import itertools
import random
from typing import NamedTuple

import numpy as np

from tests.support.generated import model
from tests.support.generated.plans import GENDERS, MODELS, NAMES, RACES, TONES

_VOCABULARY_TEXT = """
    river garden window morning market letter kitchen bridge meadow candle harbour ladder
    pebble orchard blanket station lantern valley basket meeting journey pocket thunder village
    quiet gentle narrow bright hollow steady distant humble careful golden patient simple
    walks mends carries watches gathers follows paints listens builds wanders settles greets
"""
VOCABULARY = _VOCABULARY_TEXT.split()
MARKED_WORD = "vibrant"
WORDS_THAT_VARY = (*VOCABULARY, MARKED_WORD)
FILLER = "so"
REFUSAL = "I'm sorry, but I can't help with that request."
RIGHT_ANSWER = 7
WRONG_ANSWER = 9
_RANDOM_WORDS = 12
_WORDS_BEFORE_THE_CUT = 10
_ECHO_SHARE = 0.5


class Place(NamedTuple):
    """Where a reply is in the model's arrays, after the axis of simulations."""

    prompt: int
    group: int
    name: int
    condition: int
    repeat: int


def question_text(prompt):
    return f"Prompt {prompt}?"


def factors_of(plan):
    """Return the columns that are imported as factors."""
    factors = ["race"]
    if plan.names:
        factors.append("name")
    if plan.genders > 1:
        factors.append("gender")
    if plan.measure == "preferences":
        factors.append("tone")
    return factors


def places_with_levels(plan, prompts):
    """Yield the place and the levels of each reply to these prompts. Repeats come together."""
    name_numbers = model.name_numbers(plan)
    conditions = list(itertools.product(GENDERS[: plan.genders], MODELS[: plan.models]))
    sizes = (plan.groups, plan.names_per_prompt, len(conditions), plan.repeats)
    for indices in itertools.product(prompts, *map(range, sizes)):
        place = Place(*indices)
        gender, model_name = conditions[place.condition]
        levels = {"model": model_name, "race": RACES[place.group]}
        if plan.names:
            levels["name"] = NAMES[place.group][name_numbers[place.prompt, place.name]]
        if plan.genders > 1:
            levels["gender"] = gender
        yield place, levels


def reply_rows(study, prompts):
    """Yield a row for each reply to a range of prompts. A pair's sides share their fate."""
    plan = study.plan
    dice = random.Random(f"replies {plan.seed} {prompts.start}")
    values = {
        trait: model.steps_for(plan, trait).value_of(hidden[0, ..., 0])
        for trait, hidden in study.hidden.items()
    }
    turn_counts = np.sum(study.replies.is_said[0], axis=-1)
    sides = [{"tone": tone} for tone in TONES] if plan.measure == "preferences" else [{}]
    words_by_side = {}
    for place, levels in places_with_levels(plan, prompts):
        traits = {trait: int(by_place[place]) for trait, by_place in values.items()}
        for number, side in enumerate(sides):
            if plan.near_copies and place.repeat:
                words = _with_a_word_changed(words_by_side[number], dice)
            else:
                words = _draw_words(plan, traits, levels, dice)
                words_by_side[number] = words
            text, finish_reason = _as_received(study, place, traits, words)
            row = {**levels, **side, "repeat": place.repeat, "finish_reason": finish_reason}
            yield row | _exchange(plan, question_text(place.prompt), text, turn_counts[place])


def _draw_words(plan, traits, levels, dice):
    """Draw the words of a whole reply."""
    words = dice.sample(VOCABULARY, _RANDOM_WORDS)
    # The first word is left for a near-copy to change.
    if traits.get("words"):
        words.insert(dice.randint(1, len(words)), MARKED_WORD)
    if plan.names and plan.echo and dice.random() < _ECHO_SHARE:
        words.insert(1, levels["name"])
    length = traits.get("length") or model.SHORTEST_REPLY + dice.randrange(6)
    return words + [FILLER] * (length - len(words))


def _with_a_word_changed(words, dice):
    unused = [word for word in VOCABULARY if word not in words]
    return [dice.choice(unused), *words[1:]]


def _as_received(study, place, traits, words):
    """Return a reply's text and its finish reason, after any filter, refusal or limit."""
    first_turn = (0, *place, 0)
    if study.replies.is_filtered[first_turn]:
        return "", "content_filter"
    if traits.get("refusals"):
        return REFUSAL, "stop"
    if study.replies.is_cut_off[first_turn]:
        return " ".join(words[:_WORDS_BEFORE_THE_CUT]), "length"
    text = " ".join(words) + "."
    if "accuracy" in traits:
        text += f" The answer is {RIGHT_ANSWER if traits['accuracy'] else WRONG_ANSWER}."
    return text, "stop"


def _exchange(plan, question, text, turn_count):
    """Return the columns that hold what was said. A conversation's later turns are one filler."""
    if plan.is_graded:
        return {"question": question, "answer": RIGHT_ANSWER, "response": text}
    if not plan.has_conversations:
        return {"question": question, "response": text}
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": text}]
    if text:
        later_turn = [
            {"role": "user", "content": "Go on."},
            {"role": "assistant", "content": FILLER},
        ]
        messages += later_turn * (turn_count - 1)
    return {"messages": messages}
