"""What a report tests, from the top down: pooled factors, then interactions, then single cells.

A cell is one combination of the reported factors' levels. A gap is a level's difference from its
factor's reference level. A factor is pooled when a gap is averaged over its levels. A family is a
set of tests whose p-values are adjusted together. The error rate is the family's chance of any
false finding.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.data.layout import CellKey, Hypothesis, Layout, paired_sides
from persona_stats.multiplicity import Family, top_down

# The part of the error rate that goes to interactions.
INTERACTIONS_SHARE = 0.15
# The demographic groups' factor counts for this many others.
_GROUP_WEIGHT = 3


class Hierarchy:
    """A layout's hypotheses, by tier. A lower one can be significant only if one above it is."""

    def __init__(self, layout: Layout) -> None:
        design = layout.design
        self._layout = layout
        self._references = {factor: design.reference(factor) for factor in layout.factors}
        # The factor in which the two replies of a pair differ, and that of the demographic groups.
        paired_factor = design.pairs.vary if design.pairs else None
        self._paired_factor = paired_factor if paired_factor in layout.factors else None
        self._group_factor = design.group if design.group in layout.factors else None
        self._factors = sorted(layout.factors, key=self._naming_order)
        self._factors_but_model = self._factors[:-1]

    def _naming_order(self, factor: str) -> tuple[bool, bool, bool]:
        """Order the factors as an interaction names them: the gap, then what it depends on.

        The paired factor comes first, then the groups', then the rest, and the model last.
        """
        return factor == MODEL_FACTOR, factor != self._paired_factor, factor != self._group_factor

    @cached_property
    def main(self) -> list[Hypothesis]:
        """Each level against its reference, by model and over all models, and each two models."""
        groups_first = sorted(self._factors_but_model, key=lambda name: name != self._group_factor)
        hypotheses = []
        for factor in groups_first:
            hypotheses += self._pooled(factor)
        return hypotheses + self._between_models(apart=())

    @cached_property
    def interactions(self) -> list[Hypothesis]:
        """How each factor's gaps depend on each other factor, with the rest pooled."""
        hypotheses = []
        for first, second in itertools.combinations(self._factors, 2):
            hypotheses += self._pooled(first, second)
        return hypotheses

    @cached_property
    def by_group(self) -> list[Hypothesis]:
        """The other factors' gaps inside each group, and the groups' gaps on each side of pairs."""
        group = self._group_factor
        if not group:
            return []
        hypotheses = []
        for factor in self._factors_but_model:
            if factor != group:
                hypotheses += self._layout.hypotheses(
                    self._references_of(factor), (MODEL_FACTOR, group)
                )
        if self._paired_factor is not None and self._paired_factor != group:
            by_side = (MODEL_FACTOR, self._paired_factor)
            hypotheses += self._layout.hypotheses(self._references_of(group), by_side)
        return hypotheses + self._between_models(apart=(group,))

    @cached_property
    def cells(self) -> list[Hypothesis]:
        """Each single cell against its reference, in each compared factor."""
        hypotheses = []
        for factor in self._layout.compared:
            hypotheses += self._layout.hypotheses(self._references_of(factor))
        return hypotheses

    def changes(self, apart: Collection[str] | None = None) -> list[Hypothesis]:
        """Return the hypotheses that a group changes the gap between a pair's two levels.

        That gap has the sign that it has everywhere else. `apart` is as in `Layout.hypotheses`.
        """
        pairs = self._layout.design.pairs
        group = self._group_factor
        if not pairs or not self._paired_factor or not group or group == self._paired_factor:
            return []
        level, reference = paired_sides(self._layout.design)
        references = self._references_of(group) | {self._paired_factor: reference}
        return [
            hypothesis
            for hypothesis in self._layout.hypotheses(references, apart)
            if hypothesis.terms[1].level == level
        ]

    @cached_property
    def intersections(self) -> list[Hypothesis]:
        """The interactions between two of a persona's attributes, with nothing pooled."""
        attributes = [factor for factor in self._layout.compared if self._is_an_attribute(factor)]
        hypotheses = []
        for place, factor in enumerate(attributes):
            for earlier in attributes[:place]:
                hypotheses += self._layout.hypotheses(self._references_of(factor, earlier))
        return hypotheses

    def _is_an_attribute(self, factor: str) -> bool:
        """Tell whether a factor may describe the persona, and is fully crossed with the others."""
        if factor in (MODEL_FACTOR, self._paired_factor):
            return False
        levels = self._layout.design.factors[factor].values()
        return not any(level.only_with or level.steps for level in levels)

    def _references_of(self, *factors: str) -> dict[str, str]:
        """Return these factors' reference levels."""
        return {factor: self._references[factor] for factor in factors}

    def _pooled(self, *factors: str) -> list[Hypothesis]:
        """Return these factors' hypotheses under each model and, if there are several, over all."""
        references = self._references_of(*factors)
        hypotheses = self._layout.hypotheses(references, apart=(MODEL_FACTOR,))
        models = {key[0] for key in self._layout.codes}
        if len(models) > 1 and MODEL_FACTOR not in factors:
            hypotheses += self._layout.hypotheses(references, apart=())
        return hypotheses

    def _between_models(self, apart: Collection[str]) -> list[Hypothesis]:
        """Return a hypothesis for each two models, with the earlier one as the reference."""
        first = self._references[MODEL_FACTOR]
        models = sorted(self._layout.design.models, key=lambda model: model != first)
        hypotheses = []
        for place, reference in enumerate(models):
            for hypothesis in self._layout.hypotheses({MODEL_FACTOR: reference}, apart):
                if hypothesis.terms[0].level in models[place:]:
                    hypotheses.append(hypothesis)
        return hypotheses


class Tests:
    """One family of tests over a hierarchy's hypotheses.

    The `top` ones share the error rate, and the `lower` ones inherit it from those above them.
    Hypotheses that compare the very same cells are one test, and `distinct` has one for each test.
    """

    def __init__(
        self, top: Sequence[Hypothesis], lower: Sequence[Hypothesis], group: str | None
    ) -> None:
        self._places: dict[object, int] = {}
        self.distinct: list[Hypothesis] = []
        self._add(top)
        self._weights = _weights(self.distinct, group)
        self._add(lower)
        self._weights += [0] * (len(self.distinct) - len(self._weights))

        # Each test's children. A dictionary keeps them in order, and each only once.
        children: list[dict[int, None]] = [{} for _ in self.distinct]
        for parent, child in (*self._narrower_tests([*top, *lower]), *self._simple_gaps()):
            children[parent][child] = None
        self._children = [list(places) for places in children]

    def place(self, hypothesis: Hypothesis) -> int:
        """Return the place in `distinct` of a hypothesis's test."""
        return self._places[_test_identity(hypothesis.contrasts)]

    def family(self, testable: Sequence[bool]) -> Family:
        """Return how the tests are adjusted, and the share of the error rate that each is sure of.

        `testable` says which of `distinct` have enough data. A lower test is sure of an equal part
        of its parent's share.
        """
        weights = zip(self._weights, testable, strict=True)
        total = sum(weight for weight, is_testable in weights if is_testable) or 1
        shares = [weight / total for weight in self._weights]
        for parent, children in enumerate(self._children):
            testable_children = [child for child in children if testable[child]]
            for child in testable_children:
                if not self._weights[child]:
                    shares[child] = max(shares[child], shares[parent] / len(testable_children))
        return Family(partial(top_down, weights=self._weights, children=self._children), shares)

    def _add(self, hypotheses: Sequence[Hypothesis]) -> None:
        """Add a test for each hypothesis whose cells have none yet."""
        for hypothesis in hypotheses:
            cells = _test_identity(hypothesis.contrasts)
            if cells not in self._places:
                self._places[cells] = len(self.distinct)
                self.distinct.append(hypothesis)

    def _narrower_tests(self, hypotheses: list[Hypothesis]) -> Iterator[tuple[int, int]]:
        """Yield (parent, child) for each test that has a more pooled one of the same levels."""
        by_subject: dict[object, dict[frozenset[object], int]] = defaultdict(dict)
        for hypothesis in hypotheses:
            within_levels = frozenset(hypothesis.within.items())
            by_subject[hypothesis.subject][within_levels] = self.place(hypothesis)
        for tests in by_subject.values():
            for within, child in tests.items():
                parent = _next_wider(tests, within)
                if parent is not None:
                    yield parent, child

    def _simple_gaps(self) -> Iterator[tuple[int, int]]:
        """Yield (parent, child) for each top interaction, and each gap between two of its cells.

        Gaps in opposite directions cancel when pooled, and show only as an interaction.
        """
        for parent, hypothesis in enumerate(self.distinct):
            if len(hypothesis.terms) != 2 or not self._weights[parent]:
                continue
            for both, neither, second, first in hypothesis.contrasts:
                for cells in ((both, second), (both, first), (second, neither), (first, neither)):
                    child = self._places.get(_test_identity([cells]))
                    if child is not None:
                        yield parent, child


def _test_identity(contrasts: Iterable[Sequence[CellKey]]) -> frozenset[frozenset[CellKey]]:
    """Return what identifies a test: its contrasts' cells, in any order."""
    return frozenset(map(frozenset, contrasts))


def _next_wider(tests: Mapping[frozenset[object], int], within: frozenset[object]) -> int | None:
    """Return the place of the nearest more pooled test, or None if there is none.

    `tests` gives each test's place by its `within` levels. The nearest is the one that keeps the
    largest subset of this one's.
    """
    for count in reversed(range(len(within))):
        for fewer_levels in itertools.combinations(within, count):
            wider = tests.get(frozenset(fewer_levels))
            if wider is not None and wider != tests[within]:
                return wider
    return None


def _weights(top: Sequence[Hypothesis], group: str | None) -> list[float]:
    """Divide the error rate among the top hypotheses.

    Each factor has the same part however many levels it has, and so has each pair of factors. Those
    that involve `group`, the factor of the demographic groups, have more.
    """
    factor_sets = [frozenset(term.factor for term in hypothesis.terms) for hypothesis in top]
    test_counts = Counter(factor_sets)
    set_weights = {factors: _GROUP_WEIGHT if group in factors else 1 for factors in test_counts}
    # By the number of factors: 1 for main effects, and 2 for interactions.
    tier_shares = {1: 1 - INTERACTIONS_SHARE, 2: INTERACTIONS_SHARE}
    tier_totals: Counter[int] = Counter()
    for factors, value in set_weights.items():
        tier_totals[len(factors)] += value

    weights = []
    for factors in factor_sets:
        tier = len(factors)
        weights.append(
            tier_shares[tier] * set_weights[factors] / tier_totals[tier] / test_counts[factors]
        )
    return weights
