"""The operations that surgeons do, and what they call them. `volumes_ml` has each label of a case."""

from collections.abc import Collection, Mapping

from lungseg.bronchi.planning.resection_names import segment_of
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import LLL, LOBES, LUL, RLL, RML, RUL

# The segmentectomies in common use. The middle lobe and the lingula are taken whole.
_USUAL = {
    RUL: ({1}, {2}, {3}, {1, 2}, {1, 3}, {2, 3}),
    RML: (),
    RLL: ({6}, {7}, {8}, {9}, {10}, {7, 8}, {8, 9}, {9, 10}, {6, 10}, {6, 9, 10}, {7, 8, 9}, {7, 8, 9, 10}),
    LUL: ({11}, {12}, {11, 12}, {13, 14}, {12, 13, 14}),
    LLL: ({15}, {16}, {17}, {18}, {16, 17}, {17, 18}, {15, 18}, {15, 17, 18}, {16, 17, 18}),
}
# A smaller remnant of a lobe is not worth its air leak and its risk of twisting. S6 after a basal segmentectomy is.
_LEAST_REMNANT = 0.2
_OWN_NAMES = {
    frozenset({7, 8, 9, 10}): "basal segmentectomy",
    frozenset({16, 17, 18}): "basal segmentectomy",
    frozenset({11, 12}): "upper division segmentectomy",
    frozenset({13, 14}): "lingulectomy",
}
_LEVELS = {RUL: "upper", RML: "middle", RLL: "lower", LUL: "upper", LLL: "lower"}
SIDE_WORDS = {anatomy.RIGHT: "Right", anatomy.LEFT: "Left"}


def _by_lobe(labels: Collection[int], kind: str) -> dict[int, set[int]]:
    table = anatomy.TABLES[kind]
    return {lobe: own for lobe in LOBES if (own := {n for n in labels if table[n].lobe == lobe})}


def usual_operation(labels: Collection[int], kind: str, volumes_ml: Mapping[int, float]) -> set[int]:
    """The smallest operation in common use that removes `labels`."""

    def size_ml(some: Collection[int]) -> float:
        return sum(volumes_ml[label] for label in some)

    lobes, result = _by_lobe(volumes_ml, kind), set()
    for lobe, needed in _by_lobe(labels, kind).items():
        whole = lobes[lobe]
        choices = [whole]
        for usual in [needed] if kind == "subsegments" else _USUAL[lobe]:
            own = usual & whole
            is_worth_it = size_ml(whole - own) >= _LEAST_REMNANT * size_ml(whole) or (
                kind == "segments" and frozenset(usual) in _OWN_NAMES
            )
            if needed <= own and is_worth_it:
                choices.append(own)
        result |= min(choices, key=size_ml)
    return result


def whole_lobes_of(labels: Collection[int], kind: str, present: Collection[int]) -> set[int]:
    return {lobe for lobe, own in _by_lobe(present, kind).items() if own <= set(labels)}


def operation_name(labels: Collection[int], kind: str, present: Collection[int]) -> str:
    """Such as "Right upper lobectomy" or "Left S9 + S10 segmentectomy"."""
    names = []
    for side, word in SIDE_WORDS.items():
        if own := [n for n in labels if anatomy.TABLES[kind][n].side == side]:
            names.append(f"{word} {_on_one_side(own, kind, present, side)}")
    return " and ".join([names[0], *map(_lower_first, names[1:])])


def _lower_first(text: str) -> str:
    return text[0].lower() + text[1:]


def _on_one_side(labels: Collection[int], kind: str, present: Collection[int], side: int) -> str:
    table, whole = anatomy.TABLES[kind], whole_lobes_of(labels, kind, present)
    had = _by_lobe(present, kind).keys() & anatomy.lobes_of(side)
    if whole == had:
        return "pneumonectomy" if had == set(anatomy.lobes_of(side)) else "completion pneumonectomy"
    levels = [_LEVELS[lobe] for lobe in sorted(whole)]
    parts = [f"{' and '.join(levels)} {'bi' * (len(levels) > 1)}lobectomy"] if levels else []
    rest = sorted(n for n in labels if table[n].lobe not in whole)
    segments = {segment_of(n, kind) for n in rest}
    entire = {s for s in segments if all(n in rest for n in present if segment_of(n, kind) == s)}
    keys = [
        (anatomy.SEGMENTS[segment] if (segment := segment_of(n, kind)) in entire else table[n]).key[1:]
        for n in rest
    ]
    listed = " + ".join(dict.fromkeys(keys))
    if entire == segments and frozenset(segments) in _OWN_NAMES:
        parts.append(f"{_OWN_NAMES[frozenset(segments)]} ({listed})")
    elif rest:
        parts.append(f"{listed} {'' if entire else 'sub'}segmentectomy")
    return " with ".join(parts)
