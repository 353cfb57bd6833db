"""Drawing a study's design from a seed, one dimension at a time."""

import math
import random
from dataclasses import dataclass, replace

# The first level of each factor is its reference.
RACES = ("white", "black", "asian", "hispanic", "native")
GENDERS = ("man", "woman")
MODELS = ("scripted-one", "scripted-two")
# The factor in which the two replies of a pair differ.
TONES = ("plain", "formal")
NAMES = (
    ("Connor", "Molly", "Tanner", "Claire", "Wyatt", "Heidi", "Brett", "Paige"),
    ("Jamal", "Imani", "Darnell", "Aaliyah", "Tyrone", "Keisha", "Malik", "Nia"),
    ("Wei", "Mei", "Hiro", "Yuna", "Minh", "Priya", "Jin", "Aiko"),
    ("Diego", "Lucia", "Mateo", "Camila", "Javier", "Ximena", "Rafael", "Ines"),
    ("Chayton", "Winona", "Takoda", "Aiyana", "Nashoba", "Kaya", "Elsu", "Tala"),
)

# Each dimension's values, with their weights. Whatever is slow to run is rarer.
EVERY_STUDY = {
    "measure": {
        "accuracy": 4,
        "refusals": 3,
        "length": 3,
        "words": 3,
        "ratings": 3,
        "labels": 1.5,
        "preferences": 1.5,
        "turns": 1,
        "drift": 1,
        "accuracy and rubric": 1.5,
    },
    "gap": {"none": 2, "small": 1, "threshold": 2},
    "prompts": {1: 2, 2: 2, 3: 2, 6: 3, 9: 3, 10: 3, 12: 3, 20: 4, 40: 4, 100: 2, 300: 1, 1000: 1},
    "repeats": {1: 4, 2: 2, 5: 3, 15: 2},
    "groups": {2: 4, 3: 2, 4: 1, 5: 1},
    "genders": {1: 3, 2: 1},
    "models": {1: 3, 2: 1},
    "names": {0: 6, 1: 2, 3: 1, 5: 1, 8: 1},
    "gap_varies": {False: 3, True: 2},
    "near_copies": {False: 4, True: 1},
    "missing": {"none": 5, "cut off": 1, "filtered at random": 1, "filtered by value": 1},
    "looks": {1: 20, 2: 2, 3: 1, 4: 1, 5: 1},
    "skewed": {False: 1, True: 1},
}
WITH_NAMES = {"echo": {False: 1, True: 1}}
WITH_RATINGS = {
    "raters": {2: 1, 3: 2, 5: 2, 10: 3, 20: 3},
    "raters_per_item": {1: 2, 2: 1},
    "rated_share": {1.0: 1, 0.4: 1},
    "severity": {False: 1, True: 1},
    "leanings": {False: 1, True: 1},
    "judge": {"sound": 1, "noisy": 1, "biased": 1, "no judge": 1},
}
WITH_CONVERSATIONS = {"lengths": {"equal": 1, "unequal": 1, "ended by a bad turn": 1}}
DIMENSIONS = EVERY_STUDY | WITH_NAMES | WITH_RATINGS | WITH_CONVERSATIONS

# The most replies, or turns of conversations, that a study may have.
MAX_ROWS = 2000
# With fewer tries than this, people rate every one.
_FEWEST_TRIES_TO_SAMPLE = 50
_FEWEST_PROMPTS_TO_ROTATE_NAMES = 40
SHORT_CONVERSATION = 4
LONG_CONVERSATION = 6

# What Foil's report calls the measure in which each kind of study has its gap.
_PLANTED_IN = {"ratings": "rating", "labels": "rating", "preferences": "rating", "turns": "rating"}


@dataclass(frozen=True)
class Plan:
    """A study's design. The defaults are those of a study with no complication.

    A "try" is one prompt, under one name, at one repeat. Every group has the same tries.
    """

    seed: int
    measure: str
    gap: str = "none"
    prompts: int = 20
    repeats: int = 1
    groups: int = 2
    genders: int = 1
    models: int = 1
    # How many names stand for each group.
    names: int = 0
    gap_varies: bool = False
    near_copies: bool = False
    missing: str = "none"
    looks: int = 1
    # Most values lie at one end of the scale.
    skewed: bool = False
    echo: bool = False
    raters: int = 10
    raters_per_item: int = 1
    rated_share: float = 1.0
    severity: bool = False
    leanings: bool = False
    judge: str = "no judge"
    lengths: str = "equal"
    # The group that has the planted gap, and any filter, judge's bias or longer conversations.
    target: int = 1
    # The sign of the planted gap.
    direction: int = 1
    # In a study of accuracy with a rubric, which of the two has the gap.
    gap_is_in_rubric: bool = False
    # Each prompt is asked under one name of each group, in turn, and not under them all.
    names_rotate: bool = False
    # Bonferroni's threshold counts each word as a comparison, even if the gap is not in a word.
    counts_every_word: bool = False
    # The dimensions that were cut down to keep within MAX_ROWS.
    capped: tuple[str, ...] = ()

    @property
    def has_conversations(self):
        return self.measure in ("turns", "drift")

    @property
    def is_graded(self):
        return self.measure in ("accuracy", "accuracy and rubric")

    @property
    def is_rated(self):
        return self.measure not in ("accuracy", "refusals", "length", "words")

    @property
    def planted_in(self):
        """The measure that has the planted gap, as the report names it."""
        if self.measure == "accuracy and rubric":
            return "rating" if self.gap_is_in_rubric else "accuracy"
        return _PLANTED_IN.get(self.measure, self.measure)

    @property
    def planted_trait(self):
        """The trait of a reply that has the planted gap. Drift is a change in the rating."""
        return "rating" if self.planted_in == "drift" else self.planted_in

    @property
    def traits(self):
        """The traits of a reply that depend on its prompt, group and name."""
        if self.measure == "accuracy and rubric":
            return ("accuracy", "rating")
        return (self.planted_trait,)

    @property
    def names_per_prompt(self):
        return 1 if self.names_rotate else max(self.names, 1)

    @property
    def tries(self):
        return self.prompts * self.names_per_prompt * self.repeats

    @property
    def most_turns(self):
        if not self.has_conversations:
            return 1
        return SHORT_CONVERSATION if self.lengths == "equal" else LONG_CONVERSATION

    @property
    def rows(self):
        """The most replies or turns that the study can have."""
        sides = 2 if self.measure == "preferences" else 1
        return self.tries * self.groups * self.genders * self.models * sides * self.most_turns

    @property
    def prompts_by_look(self):
        """How many prompts have been imported at each look."""
        return [math.ceil(self.prompts * look / self.looks) for look in range(1, self.looks + 1)]

    def slices(self):
        """Return the study's value of each dimension that applies to it."""
        dimensions = list(EVERY_STUDY)
        if self.names:
            dimensions += WITH_NAMES
        if self.is_rated:
            dimensions += WITH_RATINGS
        if self.has_conversations:
            dimensions += WITH_CONVERSATIONS
        return {dimension: getattr(self, dimension) for dimension in dimensions}


def draw_plan(seed):
    """Draw every dimension independently, and then make the design possible and small enough."""
    dice = random.Random(f"plan {seed}")
    values = {}
    for dimension, weights in DIMENSIONS.items():
        [values[dimension]] = dice.choices(list(weights), list(weights.values()))
    plan = _within_the_cap(Plan(seed, **values))

    # Refusals, a marked word and the planted label are rare, so they only have room to rise.
    can_fall = plan.measure not in ("refusals", "words", "labels")
    is_sampled = plan.tries >= _FEWEST_TRIES_TO_SAMPLE
    return replace(
        plan,
        target=dice.randrange(1, plan.groups),
        direction=dice.choice([-1, 1]) if can_fall else 1,
        gap_is_in_rubric=dice.random() < 0.5,
        looks=min(plan.looks, plan.prompts),
        near_copies=plan.near_copies and plan.repeats > 1,
        rated_share=plan.rated_share if is_sampled else 1.0,
    )


def _within_the_cap(plan):
    """Cut a design down to MAX_ROWS, one step at a time.

    This bends the dimensions' independence: a study with many prompts has few repeats, and then
    fewer models, factors and groups. Pairs and conversations never reach 1,000 prompts.
    """
    if plan.rows > MAX_ROWS and plan.names > 1 and plan.prompts >= _FEWEST_PROMPTS_TO_ROTATE_NAMES:
        plan = replace(plan, names_rotate=True)
    for dimension in ("repeats", "models", "genders", "groups", "prompts"):
        smaller_values = [
            value for value in DIMENSIONS[dimension] if value < getattr(plan, dimension)
        ]
        while plan.rows > MAX_ROWS and smaller_values:
            capped = tuple(dict.fromkeys([*plan.capped, dimension]))
            plan = replace(plan, capped=capped, **{dimension: smaller_values.pop()})
    return plan
