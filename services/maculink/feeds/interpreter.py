"""What an observation, a diagnosis, a treatment or a note claims, in whichever format it came.

Claims have no day unless their text gives one. Each method raises `Unusable` rather than guess.
"""

import functools
import re
from collections.abc import Iterable, Iterator

from maculink.chart.facts import BOTH_EYES, Certainty, Claim, Kind
from maculink.feeds.acuity import VALUE, Scale, read_acuity, scale_named
from maculink.feeds.dates import read_day
from maculink.feeds.faults import BadValue, EyeInDoubt, NotWanted, ScaleInDoubt, TooLarge, Unusable
from maculink.feeds.grammar import IN_DOUBT, Statement, sides_of, statements
from maculink.feeds.rules import CACHED_TEXTS, NOTHING, Coded, Mention, Rules, Term, named, unfolded

Claims = tuple[Claim, ...]
Sites = tuple[Coded, ...]
MAX_TEXT_CHARACTERS = 20_000
THICKNESS_RANGE_UM = (30, 2000)
YES_NO = {
    **dict.fromkeys(
        ["1", "yes", "y", "true", "x", "ja", "j", "wahr", "present", "vorhanden"], True
    ),
    **dict.fromkeys(["0", "no", "n", "false", "nein", "falsch", "absent", "none"], False),
}
DATE_IN_TEXT = re.compile(r"\b(?:\d\d?\.\d\d?\.\d{4}|\d{4}-\d\d-\d\d)\b")
OTHER_DATE_IN_TEXT = re.compile(r"\b(?:19|20)\d\d\b|\b\d\d?([./])\d\d?\1\d\d\b")
# A value, after any refraction that gave it.
ACUITY_IN_TEXT = re.compile(
    rf"(?:(?:[-+\d.,/°x@ ]|sph|[cz]yl|dpt|A(?:chse)?\b){{1,60}}= ?)?(?:{VALUE})", re.I
)
BETWEEN_VALUES = re.compile(r"(?:[\s:;,=/]|\.(?!\d)|and\b|und\b)*")
NOT_DONE = {"not", "maybe", "planned"}


class Interpreter:
    def __init__(self, rules: Rules, scale: Scale | None = None) -> None:
        """`scale` is the site's word on acuities that come with no unit."""
        self.rules, self.scale = rules, scale
        # An EHR says the same few things again and again.
        cached = functools.lru_cache(CACHED_TEXTS)
        self.observation, self.diagnosis = cached(self._observation), cached(self._diagnosis)
        self.treatment, self.medication = cached(self._treatment), cached(self._medication)
        self.note = cached(self._note)

    def side(self, *concepts: Coded) -> str:
        """R, L, both, or empty. Every code and every word must agree."""
        return _agreed(self._side_of(concept) for concept in concepts)

    def _observation(
        self, what: Coded, value: Coded, unit: str, sites: Sites, how: Sites = ()
    ) -> Claims:
        terms = self.rules.terms(what)
        if Term("measure", "acuity") in terms:
            return (self._acuity(what, value, unit, sites, how),)
        if Term("measure", "thickness") in terms:
            return _for_each_eye(_thickness(value.text, unit), self.side(what, *sites))
        if len(findings := named(terms, "finding")) == 1:
            return self.charted(findings.pop(), value.text, self.side(what, *sites))
        return ()

    def _acuity(self, what: Coded, value: Coded, unit: str, sites: Sites, how: Sites) -> Claim:
        terms = self.rules.terms(what, value, *how)
        if Term("measure", "other_acuity") in terms:
            raise NotWanted("It is not an ordinary distance acuity.")
        side = self.side(what, value, *sites)
        labels = [
            m for m in self.rules.mentions(value.text) if m.term.group in {"side", "correction"}
        ]
        written = min(named(terms, "off_chart"), default=_without(value.text, labels))
        scales = {*map(Scale, named(terms, "scale")), scale_named(unit)} - {None}
        if len(scales) > 1:
            raise ScaleInDoubt("The code and the unit name different scales.")
        # An ETDRS chart is read in letters or in logMAR, so its name gives no scale.
        by_name = scale_named(re.sub("(?i)etdrs", "", what.text))
        known_unit = not unit.strip("1{} ") or re.search("(?i)snellen|ratio|ft_|score", unit)
        scale = scales.pop() if scales else (by_name or self.scale) if known_unit else None
        return _acuity_claim(written, scale, side, min(named(terms, "correction"), default=""))

    def charted(self, name: str, value: str, side: str) -> Claims:
        return _for_each_eye(self._finding(name, value), side)

    def _finding(self, name: str, value: str) -> Claim:
        cues = named(self.rules.terms(Coded(text=value)), "cue")
        if self.rules[Term("finding", name)].is_layer:
            if len(states := cues & {"intact", "damaged"}) != 1:
                raise BadValue("A layer must be called intact or damaged: yes could mean either.")
            return Claim(
                Kind.FINDING, name=name, value=("damaged" in states) != ("not_before" in cues)
            )
        if (is_there := YES_NO.get(value.lower())) is None:
            if not cues & {"not_before", "not_after"}:
                raise BadValue("The finding is neither yes nor no.")
            is_there = False
        return Claim(Kind.FINDING, name=name, value=is_there)

    def _diagnosis(self, what: Coded, sites: Sites, certainty: Certainty | None = None) -> Claims:
        """`certainty` is the source's own field for it, which outranks a plain text."""
        said = [
            s for s in self._statements(what.text) if s.term.group in {"diagnosis", "medication"}
        ]
        coded = self.rules.coded(what.codes)
        for term in sorted(coded - {statement.term for statement in said}):
            if term.group in {"diagnosis", "medication"}:
                side = self._side_of(Coded(text=what.text), strictly=False)
                said.append(Statement(Mention(0, 0, term), "", side))
        if not any(self.rules[statement.term].has_side for statement in said):
            return tuple(self._conditions(said, "", certainty))
        return tuple(self._conditions(said, self.side(Coded(what.codes), *sites), certainty))

    def _treatment(
        self, what: Coded, sites: Sites, route: Coded = NOTHING, *, is_injection: bool = False
    ) -> Claims:
        """Something that was done, given or billed."""
        terms = self.rules.terms(what, route)
        is_injection |= bool(named(terms, "injection"))
        drugs, surgeries = named(terms, "drug"), sorted(named(terms, "surgery"))
        if not is_injection and named(terms, "route"):
            drugs = set()
        if not (is_injection or drugs or surgeries):
            return ()
        side = self.side(what, *sites)
        if not is_injection:
            drugs = {drug for drug in drugs if not self.rules[Term("drug", drug)].needs_route}
        claims = [claim for name in surgeries for claim in self._surgery(name, side)]
        if is_injection or (drugs and side):
            return (*claims, *(c for drug in self._drugs(drugs) for c in _for_each_eye(drug, side)))
        return (*claims, *(d._replace(kind=Kind.DRUG) for d in self._drugs(drugs) if drugs))

    def _medication(self, what: Coded, *, is_taken: bool = True) -> Claims:
        certainty = None if is_taken else Certainty.EXCLUDED
        return tuple(c for c in self._diagnosis(what, (), certainty) if c.kind is Kind.MEDICATION)

    def _note(
        self, text: str, side: str = "", *, scale: Scale | None = None
    ) -> tuple[Claim | Unusable, ...]:
        """Free text. A part that is in doubt does not stop the others."""
        said, found = self._statements(text), list[Claim | Unusable]()
        for statement in said:
            try:
                found += self._noted(text, statement, said, side, scale)
            except Unusable as fault:
                found.append(fault)
        return tuple(dict.fromkeys(found))

    def _noted(
        self,
        text: str,
        statement: Statement,
        said: list[Statement],
        given_side: str,
        scale: Scale | None,
    ) -> Iterable[Claim]:
        term, cues = statement.term, statement.cues
        if term.group in {"diagnosis", "medication"}:
            is_refined = term.name in {
                self.rules[s.term].refines for s in said if "not" not in s.cues
            }
            return () if is_refined else self._conditions([statement], given_side, None)
        if term == Term("measure", "acuity"):
            return self._acuities_after(text, statement, given_side, scale)
        side = _agreed([statement.side, given_side])
        if term == Term("measure", "thickness"):
            values = self._values_after(
                text, statement, re.compile(r"\d{2,4}(?![.,/]?\d) ?(?:[µμu]m)?")
            )
            return [
                c
                for v, s, _ in values
                for c in _for_each_eye(_thickness(v, ""), _agreed([s, given_side]))
            ]
        if term.group == "finding" and "maybe" not in cues:
            is_layer, states = self.rules[term].is_layer, cues & {"intact", "damaged"}
            if is_layer and not states:
                return ()
            is_abnormal = "damaged" in states if is_layer else "not" not in cues
            return _for_each_eye(Claim(Kind.FINDING, name=term.name, value=is_abnormal), side)
        if term.group not in {"injection", "drug", "surgery"} or cues & NOT_DONE:
            return ()
        dates = DATE_IN_TEXT.findall(statement.clause)
        day = read_day(dates[0]) if len(dates) == 1 else ""
        if not day and ("past" in cues or OTHER_DATE_IN_TEXT.search(statement.clause)):
            left = self._surgery(term.name, side) if term.group == "surgery" and side else ()
            return [claim for claim in left if claim.kind is Kind.DIAGNOSIS]
        in_clause = [other.term.group for other in said if other.clause == statement.clause]
        if term.group == "surgery":
            claims = self._surgery(term.name, side)
        elif term.group == "injection":
            claims = _for_each_eye(Claim(Kind.INJECTION), side)
        elif "injection" in in_clause or not (
            statement.has_other_route or self.rules[term].needs_route
        ):
            (drug,) = self._drugs({term.name})
            claims = _for_each_eye(drug, side) if side else (drug._replace(kind=Kind.DRUG),)
        else:
            claims = ()
        return [claim._replace(day=day) for claim in claims]

    def _acuities_after(
        self, text: str, statement: Statement, given_side: str, scale: Scale | None
    ) -> Iterator[Claim]:
        if statement.cues & {"past", "planned"}:
            return
        if Term("measure", "other_acuity") in self.rules.terms(Coded(text=statement.clause)):
            return
        for value, side, correction in self._values_after(text, statement, ACUITY_IN_TEXT):
            own_scale = scale_named(statement.clause) or self.scale or scale
            yield _acuity_claim(value, own_scale, _agreed([side, given_side]), correction)

    def _values_after(
        self, written: str, statement: Statement, pattern: re.Pattern[str]
    ) -> list[tuple[str, str, str]]:
        """With their sides and corrections, up to the first word that is none of the three."""
        text = unfolded(written)
        labels = {
            m.start: m
            for m in self.rules.mentions(written)
            if m.term.group in {"side", "correction"}
        }
        values, sides, at = [], [], statement.mention.end
        correction = label.term.name if (label := labels.get(statement.mention.start)) else ""
        usual = correction
        while (at := BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if label := labels.get(at):
                sides += [label] * (label.term.group == "side")
                correction = label.term.name if label.term.group == "correction" else usual
                at = label.end
            elif value := pattern.match(text, at):
                values.append((at, value[0], correction))
                at = value.end()
            else:
                break
        starts = [start for start, _, _ in values]
        if values and (statement.is_side_ahead or (sides and sides[0].start < starts[0])):
            # A side after the last value then begins something else.
            sides = [side for side in sides if side.start < starts[-1]]
            if not sides or sides[0].start > starts[0]:
                sides.insert(0, Mention(0, 0, Term("side", statement.side)))
            placed = sides_of(starts, sides)
        elif values and sides:
            before = text[: sides[-1].start].rstrip()
            is_closed = sides[-1].start > starts[-1] and not before.endswith((",", ";"))
            placed = sides_of(starts, sides) if is_closed else [IN_DOUBT] * len(values)
        else:
            placed = [""] * len(values)
        return [(value, side, how) for (_, value, how), side in zip(values, placed, strict=True)]

    def _statements(self, text: str) -> list[Statement]:
        if len(text) > MAX_TEXT_CHARACTERS:
            raise TooLarge(f"The text is longer than {MAX_TEXT_CHARACTERS:,} characters.")
        return statements(self.rules, text)

    def _conditions(
        self, said: list[Statement], given_side: str, certainty: Certainty | None
    ) -> Iterator[Claim]:
        refined = {self.rules[s.term].refines for s in said if s.certainty is Certainty.CONFIRMED}
        for statement in said:
            term, own = statement.term, statement.certainty
            state = certainty or own if own is Certainty.CONFIRMED else own
            side = (
                _agreed([statement.side, given_side], within_both=True)
                if self.rules[term].has_side
                else ""
            )
            if term.name not in refined:
                claim = Claim(Kind(term.group), name=term.name, state=state)
                yield from _for_each_eye(claim, side) if side else [claim]

    def _surgery(self, name: str, side: str) -> Claims:
        claims = [Claim(Kind.SURGERY, name=name)]
        if left := self.rules[Term("surgery", name)].implies:
            claims.append(Claim(Kind.DIAGNOSIS, name=left, state=Certainty.CONFIRMED))
        return tuple(each for claim in claims for each in _for_each_eye(claim, side))

    def _drugs(self, names: set[str]) -> list[Claim]:
        return [
            Claim(
                Kind.INJECTION,
                name=name * (name != "unnamed"),
                state=self.rules[Term("drug", name)].drug_class,
            )
            for name in sorted(names)
        ] or [Claim(Kind.INJECTION)]

    def _side_of(self, concept: Coded, *, strictly: bool = True) -> str:
        words = {m.term.name for m in self.rules.mentions(concept.text) if m.term.group == "side"}
        if len(words) > 1 and not strictly:
            return ""
        return _agreed([*named(self.rules.coded(concept.codes), "side"), *words])


def _agreed(sides: Iterable[str], *, within_both: bool = False) -> str:
    """`within_both` lets a text say which eye has what, under a code for both."""
    distinct = set(sides) - {""}
    if within_both and len(distinct) == 2:
        distinct.discard(BOTH_EYES)
    if IN_DOUBT in distinct:
        raise EyeInDoubt("The text names both sides, and not clearly which is meant.")
    if len(distinct) > 1:
        raise EyeInDoubt("Its codes and labels contradict each other about the eye.")
    return distinct.pop() if distinct else ""


def _for_each_eye(claim: Claim, side: str) -> Claims:
    if not side:
        raise EyeInDoubt("It does not say which eye.")
    return tuple(claim._replace(eye=eye) for eye in ("RL" if side == BOTH_EYES else side))


def _acuity_claim(written: str, scale: Scale | None, side: str, correction: str) -> Claim:
    if side == BOTH_EYES:
        raise NotWanted("It is one test of both eyes together.")
    reading = read_acuity(written, scale)
    return _for_each_eye(
        Claim(Kind.ACUITY, "", "", correction, reading.off_chart, reading.letters), side
    )[0]


def _thickness(value: str, unit: str) -> Claim:
    number = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(?:[µμu]m)?", value.strip())
    thickness_um = (
        float(number[1].replace(",", ".")) * (1000 if unit.lower() == "mm" else 1) if number else 0
    )
    if not THICKNESS_RANGE_UM[0] <= thickness_um <= THICKNESS_RANGE_UM[1]:
        raise BadValue(
            "A central thickness is a number from {} to {} µm.".format(*THICKNESS_RANGE_UM)
        )
    return Claim(Kind.FINDING, name="thickness", value=round(thickness_um))


def _without(written: str, mentions: Iterable[Mention]) -> str:
    text = unfolded(written)
    for mention in sorted(mentions, reverse=True):
        text = text[: mention.start] + text[mention.end :]
    return text.replace("()", "").strip(" :,")
