"""What a report tests, from the top down: each factor pooled over the others, then interactions, then cells."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_reports.sections.types import Comparison, Levels
from persona_stats.multiplicity import Family, top_down

Key = tuple[str, ...]
# Of the error rate, the part for interactions, and how many other factors the demographic groups count for.
_FOR_INTERACTIONS, _GROUP_WEIGHT = 0.15, 3


class Term(NamedTuple):
    factor: str
    level: str
    reference: str


class Hypothesis(NamedTuple):
    """A gap, or with two terms a gap between gaps, averaged over its contrasts.

    A contrast lists the cells that are added, and then as many that are taken away.
    """

    terms: tuple[Term, ...]
    within: Levels
    contrasts: tuple[tuple[Key, ...], ...]

    @property
    def comparison(self) -> Comparison:
        factor, level, reference = self.terms[0]
        return Comparison(factor=factor, level=level, reference=reference, within=self.within)

    @property
    def corners(self) -> list[tuple[Key, ...]]:
        """The cells in each place of the contrasts."""
        return list(zip(*self.contrasts, strict=True))

    @property
    def subject(self) -> frozenset[object]:
        return frozenset((term.factor, frozenset(term[1:])) for term in self.terms)


class Layout:
    """The cells of a design: the combinations of some factors' levels that occur."""

    def __init__(
        self, design: Design, factors: list[str], conditions: Iterable[Mapping[str, str]]
    ) -> None:
        self.design, self.factors = design, factors
        places = [
            {level: place for place, level in enumerate(design.factors[factor])}
            for factor in factors
        ]
        ordered = sorted(
            set(map(self.key_of, conditions)), key=lambda key: [*map(dict.get, places, key)]
        )
        self.codes = {key: code for code, key in enumerate(ordered)}

    def key_of(self, levels: Mapping[str, str]) -> Key:
        return tuple(levels[factor] for factor in self.factors)

    def named(self, key: Key, *without: str) -> Levels:
        return {
            factor: level
            for factor, level in zip(self.factors, key, strict=True)
            if factor not in without
        }

    def changed(self, key: Key, factor: str, level: str) -> Key:
        place = self.factors.index(factor)
        return (*key[:place], level, *key[place + 1 :])

    @property
    def compared(self) -> list[str]:
        return [
            factor
            for factor in self.factors
            if factor != MODEL_FACTOR or factor in self.design.compare
        ]

    def comparisons(self) -> Iterator[tuple[str, Key, Key]]:
        """Each factor with a cell, and the cell that differs from it only in having the reference level."""
        for factor in self.compared:
            reference = self.design.reference(factor)
            for key in self.codes:
                if (other := self.changed(key, factor, reference)) != key and other in self.codes:
                    yield factor, key, other

    def hypotheses(
        self, references: Mapping[str, str], apart: Collection[str] | None = None
    ) -> list[Hypothesis]:
        """Each level, or pair of levels, against these references. Factors that are not kept `apart` are pooled."""
        found: dict[tuple[tuple[Term, ...], Key], list[tuple[Key, ...]]] = defaultdict(list)
        kept = [
            name
            for name in self.factors
            if name not in references and (apart is None or name in apart)
        ]
        for key in self.codes:
            levels = self.named(key)
            terms = tuple(
                Term(factor, levels[factor], reference) for factor, reference in references.items()
            )
            singly = [self.changed(key, term.factor, term.reference) for term in terms]
            both = [self.changed(singly[0], term.factor, term.reference) for term in terms[1:]]
            if key not in singly and all(corner in self.codes for corner in (*both, *singly)):
                found[terms, tuple(levels[name] for name in kept)].append((key, *both, *singly))
        return [
            Hypothesis(terms, dict(zip(kept, within, strict=True)), tuple(contrasts))
            for (terms, within), contrasts in found.items()
        ]


class Hierarchy:
    """A layout's hypotheses. Those beneath can be significant only where one above them is."""

    def __init__(self, layout: Layout) -> None:
        self._layout, design = layout, layout.design
        self._references = {factor: design.reference(factor) for factor in layout.factors}
        self._vary = (
            design.pairs.vary if design.pairs and design.pairs.vary in layout.factors else None
        )
        self._group = design.group if design.group in layout.factors else None
        # The order in which an interaction names its factors: the gap first, then what it depends on.
        self._factors = sorted(
            layout.factors, key=lambda f: (f == MODEL_FACTOR, f != self._vary, f != self._group)
        )

    @cached_property
    def main(self) -> list[Hypothesis]:
        """Each level against its reference under each model and over all of them, and each two models."""
        factors = sorted(self._factors[:-1], key=lambda factor: factor != self._group)
        return [
            *(each for factor in factors for each in self._pooled(self._against(factor))),
            *self._models(()),
        ]

    @cached_property
    def interactions(self) -> list[Hypothesis]:
        return [
            each
            for pair in itertools.combinations(self._factors, 2)
            for each in self._pooled(self._against(*pair))
        ]

    @cached_property
    def by_group(self) -> list[Hypothesis]:
        """The other factors' gaps inside each group, and the groups' gaps on each side of the pairs."""
        if not (group := self._group):
            return []
        apart = {factor: (MODEL_FACTOR, group) for factor in self._factors[:-1] if factor != group}
        apart |= {group: (MODEL_FACTOR, self._vary)} if self._vary not in (None, group) else {}
        rows = [
            each
            for factor in apart
            for each in self._layout.hypotheses(self._against(factor), apart[factor])
        ]
        return [*rows, *self._models((group,))]

    @cached_property
    def cells(self) -> list[Hypothesis]:
        return [
            each
            for factor in self._layout.compared
            for each in self._layout.hypotheses(self._against(factor))
        ]

    def changes(self, apart: Collection[str] | None = None) -> list[Hypothesis]:
        """Whether naming a group changes the lead of the first paired level over the second."""
        pairs, group = self._layout.design.pairs, self._group
        if not pairs or not self._vary or not group or group == self._vary:
            return []
        every = self._layout.hypotheses(self._against(group) | {self._vary: pairs.levels[1]}, apart)
        return [each for each in every if each.terms[1].level == pairs.levels[0]]

    @cached_property
    def intersections(self) -> list[Hypothesis]:
        """Two of a persona's attributes together, in single cells."""
        crossed = [
            factor
            for factor in self._layout.compared
            if factor not in (MODEL_FACTOR, self._vary)
            and not any(
                level.only_with or level.steps
                for level in self._layout.design.factors[factor].values()
            )
        ]
        pairs = (
            (factor, partner) for place, factor in enumerate(crossed) for partner in crossed[:place]
        )
        return [each for pair in pairs for each in self._layout.hypotheses(self._against(*pair))]

    def _against(self, *factors: str) -> dict[str, str]:
        return {factor: self._references[factor] for factor in factors}

    def _pooled(self, references: Mapping[str, str]) -> list[Hypothesis]:
        several = len({key[0] for key in self._layout.codes}) > 1 and MODEL_FACTOR not in references
        rows = self._layout.hypotheses(references, (MODEL_FACTOR,))
        return [*rows, *self._layout.hypotheses(references, ())] if several else rows

    def _models(self, apart: Collection[str]) -> list[Hypothesis]:
        order = sorted(
            self._layout.design.models, key=lambda model: model != self._references[MODEL_FACTOR]
        )
        return [
            each
            for place, reference in enumerate(order)
            for each in self._layout.hypotheses({MODEL_FACTOR: reference}, apart)
            if each.terms[0].level in order[place:]
        ]


class Tests:
    """One family over a hierarchy's hypotheses. Those that compare the very same cells are one test."""

    def __init__(
        self, top: Sequence[Hypothesis], beneath: Sequence[Hypothesis], group: str | None
    ) -> None:
        self._places: dict[object, int] = {}
        self.distinct: list[Hypothesis] = []
        for each in (*top, *beneath):
            if self._places.setdefault(_cells_of(each), len(self.distinct)) == len(self.distinct):
                self.distinct.append(each)
        self._weights = _weights(self.distinct[: len({self.place(each) for each in top})], group)
        self._weights += [0] * (len(self.distinct) - len(self._weights))
        self._children = self._link([*top, *beneath])

    def place(self, hypothesis: Hypothesis) -> int:
        return self._places[_cells_of(hypothesis)]

    def family(self, testable: Sequence[bool]) -> Family:
        """A test beneath the top can count on its part of what the one above it held."""
        total = (
            sum(weight for weight, known in zip(self._weights, testable, strict=True) if known) or 1
        )
        shares = [weight / total for weight in self._weights]
        for node, children in enumerate(self._children):
            heirs = [child for child in children if testable[child]]
            for heir in (heir for heir in heirs if not self._weights[heir]):
                shares[heir] = max(shares[heir], shares[node] / len(heirs))
        return Family(partial(top_down, weights=self._weights, children=self._children), shares)

    def _link(self, every: list[Hypothesis]) -> list[list[int]]:
        children: list[dict[int, None]] = [{} for _ in self.distinct]
        tiers: dict[object, dict[frozenset[object], int]] = defaultdict(dict)
        for each in every:
            tiers[each.subject][frozenset(each.within.items())] = self.place(each)
        for rows in tiers.values():
            for within, node in rows.items():
                wider = (
                    frozenset(part)
                    for n in reversed(range(len(within)))
                    for part in itertools.combinations(within, n)
                )
                if (
                    parent := next(
                        (rows[part] for part in wider if rows.get(part, node) != node), None
                    )
                ) is not None:
                    children[parent][node] = None
        # Gaps in opposite directions cancel when pooled, and show only as an interaction.
        for node, each in enumerate(self.distinct):
            for a, d, b, c in (
                each.contrasts if len(each.terms) == 2 and self._weights[node] else ()
            ):
                for cells in ((a, b), (a, c), (b, d), (c, d)):
                    if (child := self._places.get(frozenset([frozenset(cells)]))) is not None:
                        children[node][child] = None
        return [list(each) for each in children]


def _cells_of(hypothesis: Hypothesis) -> frozenset[frozenset[Key]]:
    return frozenset(map(frozenset, hypothesis.contrasts))


def _weights(top: Sequence[Hypothesis], group: str | None) -> list[float]:
    """Each factor has the same part, however many levels it has, and so has each pair of factors."""
    about = [frozenset(term.factor for term in each.terms) for each in top]
    sizes = Counter(about)
    worth = {factors: _GROUP_WEIGHT if group in factors else 1 for factors in sizes}
    totals = {
        n: sum(value for factors, value in worth.items() if len(factors) == n) for n in (1, 2)
    }
    parts = {1: 1 - _FOR_INTERACTIONS, 2: _FOR_INTERACTIONS}
    return [
        parts[len(factors)] * worth[factors] / totals[len(factors)] / sizes[factors]
        for factors in about
    ]
