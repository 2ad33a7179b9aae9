"""A model's parts in words."""

from math import isnan
from typing import Any

from rbfit.kernels import Monomials, Polynomial
from rbfit.model.column_terms import Additive, Boxes, ColumnTerm
from rbfit.model.fitted import Model
from rbfit.model.targets import Identity, LogLink, Target
from rbfit.model.terms import Term
from rbfit.tables.codings import Category, Coding, Number, TargetEncoding
from rbfit.tables.encoder import Encoder
from rbfit.tables.projection import Projection
from rbfit.tables.scaling import Warp
from rbfit.tables.text import listed

SEASONS = {365: "year", 7: "week", 1: "day"}


def term_summary(term: Term) -> dict[str, Any]:
    return {
        "kernel": term.basis.kernel.name,
        "sigma": None if isnan(term.sigma) else term.sigma,
        "alpha": None if isnan(term.alpha) else term.alpha,
        "prototypes": term.n_prototypes,
        "precision": term.precision,
    }


def _term_text(term: Term) -> str:
    kernel, summary = term.basis.kernel, term_summary(term)
    facts = [
        f"{name} {summary[name]:.4g}" for name in ("sigma", "alpha") if summary[name] is not None
    ]
    if isinstance(kernel, Polynomial):
        facts.insert(0, f"degree {kernel.degree}")
    things = "features" if isinstance(kernel, Monomials) else "prototypes"
    facts.append(f"{len(term.weights):,} {things} in {term.precision} precision")
    if term.gate is not None:
        facts.append(f"in {len(term.gate.levels):,} cells")
    return f"{kernel.name}: {', '.join(facts)}"


def column_term_summary(term: ColumnTerm) -> dict[str, Any]:
    if isinstance(term, Boxes):
        return {"kind": "boxes", "share": term.share, "trees": term.size, "depth": term.depth}
    return {"kind": "additive", "share": term.share, "ramps": term.size - 1}


def term_texts(model: Model) -> list[str]:
    texts = list(map(_term_text, model.terms))
    for term in model.column_terms:
        if isinstance(term, Boxes):
            text = f"boxes with learned edges: {term.size:,} trees of depth {term.depth}"
        else:
            text = f"additive: a function of each column{_pairs_text(term, model.encoder)}"
        texts.append(f"{text}, {term.share:.0%} of the model")
    return texts


def _pairs_text(term: Additive, encoder: Encoder) -> str:
    names = encoder.names or [f"column {j + 1}" for j in range(len(encoder.codings))]
    sources = encoder.sources[term.ramps.columns[term.ramps.pairs]].T
    pairs = dict.fromkeys(f"{names[a]} × {names[b]}" for a, b in sources if a != b)
    return f" and of {listed(list(pairs), 3)}" if pairs else ""


def coding_summary(coding: Coding) -> str:
    if isinstance(coding, Number):
        gaps = f", with gaps marked and filled with {coding.fill:g}"
        if coding.is_date:
            seasons = "".join(f" and time of {SEASONS[round(days)]}" for days in coding.periods)
            return f"date, as time{seasons}" + ", with gaps marked" * coding.marks_gaps
        return "number" + gaps * coding.marks_gaps
    if isinstance(coding, Category | TargetEncoding):
        means = ", each coded by its mean target" * isinstance(coding, TargetEncoding)
        means += " and its share of the rows" * getattr(coding, "signed", False)
        return f"category with {len(coding.levels):,} levels{means}"
    if isinstance(coding, Projection):
        what = f"{coding.n_columns:,} sparse numbers" if coding.n_columns else "free text"
        return f"{what}, as {coding.width} numbers: the effect on the target, and the main topics"
    return f"left out, since {coding.reason}"


def preprocessing(model: Model) -> str:
    scaler, link = model.terms[-1].basis.scaler, model.link
    if isinstance(scaler, Warp):
        text = "Numbers are rescaled by their ranks, which tames skew and outliers."
    elif scaler.centre.any() or (scaler.factor != 1).any():
        text = "Numbers are standardized."
    else:
        text = "Numbers are used as they are."
    if isinstance(link, LogLink):
        kind = {1.0: "Poisson", 2.0: "gamma"}.get(link.power, f"Tweedie (power {link.power:g})")
        text += f" The model has a log link, and is fitted by the {kind} deviance."
    elif isinstance(link, Target) and type(link.transform) is not Identity:
        text += f" The model is fitted to the target's {type(link.transform).__name__.lower()}."
    if type(link) is Target and link.floor is not None:
        text += " The target was never negative and is often 0, so no prediction is below 0."
    return text
