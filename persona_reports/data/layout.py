"""The cells of a design, and the hypotheses that can be put to them.

A cell is one combination of the reported factors' levels. A gap is a level's difference from its
factor's reference level. A factor is pooled when a gap is averaged over its levels.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_reports.types import ComparedLevels, Levels
from persona_stats.estimate import Mask
from persona_stats.observations import Contrast

# A cell: one level of each of a layout's factors, in their order.
CellKey = tuple[str, ...]


class Term(NamedTuple):
    """One level of a factor, set against its reference."""

    factor: str
    level: str
    reference: str


class Hypothesis(NamedTuple):
    """A gap, or with two terms a gap between gaps, averaged over its contrasts.

    A contrast lists the cells that are added, and then as many that are taken away. With one term
    those are the level and the reference. With two, they have both levels, neither, only the second
    and only the first. Factors that `within` does not fix are pooled.
    """

    terms: tuple[Term, ...]
    within: Levels
    contrasts: tuple[tuple[CellKey, ...], ...]
    # The factors that could not be pooled, because some levels were tried only at these.
    held: Levels

    @property
    def factor(self) -> str:
        """The factor whose gap this is."""
        return self.terms[0].factor

    @property
    def comparison(self) -> ComparedLevels:
        """The keys with which a report's row says what it compares."""
        factor, level, reference = self.terms[0]
        return ComparedLevels(
            factor=factor, level=level, reference=reference, within=self.within, held=self.held
        )

    @property
    def corners(self) -> list[tuple[CellKey, ...]]:
        """For each position in a contrast, the cells that all the contrasts have there."""
        return list(zip(*self.contrasts, strict=True))

    @property
    def subject(self) -> frozenset[object]:
        """The pairs of levels that are compared, ignoring their direction and `within`."""
        return frozenset(
            (term.factor, frozenset([term.level, term.reference])) for term in self.terms
        )


class Layout:
    """The cells of a design: the combinations of some factors' levels that occur.

    The first factor is the model. `codes` numbers the cells, in the order of the study file.
    """

    def __init__(
        self, design: Design, factors: list[str], conditions: Iterable[Mapping[str, str]]
    ) -> None:
        self.design = design
        self.factors = factors
        places = {
            factor: {level: place for place, level in enumerate(design.factors[factor])}
            for factor in factors
        }

        def file_order(key: CellKey) -> list[int | None]:
            return [
                places[factor].get(level) for factor, level in self.levels_by_factor(key).items()
            ]

        keys = {self.key_of(levels) for levels in conditions}
        self.codes = {key: code for code, key in enumerate(sorted(keys, key=file_order))}

    def key_of(self, levels: Mapping[str, str]) -> CellKey:
        """Return the cell that a condition's levels belong to."""
        return tuple(levels[factor] for factor in self.factors)

    def levels_by_factor(self, key: CellKey, *without: str) -> Levels:
        """Return a cell's level of each factor, leaving out the factors in `without`."""
        levels = zip(self.factors, key, strict=True)
        return {factor: level for factor, level in levels if factor not in without}

    def with_level(self, key: CellKey, factor: str, level: str) -> CellKey:
        """Return the key of the cell that is like this one, but has `factor` at `level`."""
        place = self.factors.index(factor)
        return (*key[:place], level, *key[place + 1 :])

    @property
    def compared(self) -> list[str]:
        """The factors whose cells are compared. The model is one only if the study says so."""
        return [
            factor
            for factor in self.factors
            if factor != MODEL_FACTOR or factor in self.design.compare
        ]

    def comparisons(self) -> Iterator[tuple[str, CellKey, CellKey]]:
        """Yield each compared factor with each cell, and that cell at the factor's reference."""
        for factor in self.compared:
            reference = self.design.reference(factor)
            for key in self.codes:
                at_reference = self.with_level(key, factor, reference)
                if at_reference != key and at_reference in self.codes:
                    yield factor, key, at_reference

    def hypotheses(
        self, references: Mapping[str, str], apart: Collection[str] | None = None
    ) -> list[Hypothesis]:
        """Return a hypothesis for each level, or pair of levels, against one or two references.

        `references` has the reference level of each factor to compare. Each combination of the
        factors in `apart` gets separate hypotheses, and the remaining factors are pooled. With
        None, nothing is pooled.
        """
        within_factors = [factor for factor in self.factors if factor not in references]
        if apart is not None:
            within_factors = [factor for factor in within_factors if factor in apart]
        held: Levels = {}
        if len(references) == 1:
            [compared] = references
            held = self._held_for(compared, within_factors)
        contrasts: dict[tuple[tuple[Term, ...], CellKey], list[tuple[CellKey, ...]]] = defaultdict(
            list
        )
        for key in self.codes:
            levels = self.levels_by_factor(key)
            terms = tuple(
                Term(factor, levels[factor], reference) for factor, reference in references.items()
            )
            contrast = self._contrast(key, terms)
            if contrast and held.items() <= levels.items():
                within_levels = tuple(levels[factor] for factor in within_factors)
                contrasts[terms, within_levels].append(contrast)
        return [
            Hypothesis(terms, dict(zip(within_factors, levels, strict=True)), tuple(found), held)
            for (terms, levels), found in contrasts.items()
        ]

    def contrast(self, *cells: Sequence[CellKey], questions: Mask | None = None) -> Contrast:
        """Return the contrast of some sets of cells, for the statistics."""
        return Contrast([[self.codes[key] for key in keys] for keys in cells], questions)

    def _held_for(self, compared: str, within_factors: Collection[str]) -> Levels:
        """Return the factors to keep at their reference, so that a factor's gaps are all alike.

        If only some personas were tried with a mitigation, to pool over it would flatter just them.
        """
        place = self.factors.index(compared)
        held = {}
        for other_place, other in enumerate(self.factors):
            if other in (MODEL_FACTOR, compared, *within_factors):
                continue
            tried_with: dict[str, set[str]] = defaultdict(set)
            for key in self.codes:
                tried_with[key[place]].add(key[other_place])
            reference = self.design.reference(other)
            tried = tried_with.values()
            all_have_it = all(reference in levels for levels in tried)
            if all_have_it and min(map(len, tried)) == 1 < max(map(len, tried)):
                held[other] = reference
        return held

    def _contrast(self, key: CellKey, terms: Sequence[Term]) -> tuple[CellKey, ...] | None:
        """Return a cell's contrast with its references.

        Return None if the cell is itself at a reference, or if the design lacks a cell of the
        contrast.
        """
        subtracted = [self.with_level(key, term.factor, term.reference) for term in terms]
        if key in subtracted:
            return None
        added = [key]
        if len(terms) == 2:
            added.append(self.with_level(subtracted[0], terms[1].factor, terms[1].reference))
        contrast = (*added, *subtracted)
        return contrast if all(cell in self.codes for cell in contrast) else None


def paired_sides(design: Design) -> tuple[str, str]:
    """Return a pair's two levels as a gap has them: the level, and then the one subtracted."""
    assert design.pairs is not None
    first, second = design.pairs.levels
    return (first, second) if design.reference(design.pairs.vary) == second else (second, first)


def sampled_factors(design: Design, conditions: Collection[Mapping[str, str]]) -> list[str]:
    """Return the factors whose levels are a sample that stands for the groups, as names do.

    Every level of such a factor lies inside one group. In a study with no groups, it lies inside
    one level of a reported factor that has fewer.
    """
    levels = {factor: {levels[factor] for levels in conditions} for factor in design.factors}
    never_sampled = {MODEL_FACTOR, design.group, design.pairs.vary if design.pairs else None}

    def lies_inside(factor: str, parent: str) -> bool:
        if len(levels[parent]) < 2:
            return False
        if parent != design.group and len(levels[parent]) >= len(levels[factor]):
            return False
        pairings = {(condition[factor], condition[parent]) for condition in conditions}
        return len(pairings) == len(levels[factor])

    parents = [design.group] if design.group else design.reported_factors[1:]
    return [
        factor
        for factor in design.factors
        if factor not in never_sampled and any(lies_inside(factor, parent) for parent in parents)
    ]


def compared_factors(design: Design, conditions: Collection[Mapping[str, str]]) -> list[str]:
    """Return the factors that a report shows apart: the reported ones that are not sampled."""
    sampled = sampled_factors(design, conditions)
    return [factor for factor in design.reported_factors if factor not in sampled]
