"""The arithmetic and the rules behind screening and outcomes."""

import json
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maculink.chart.facts import Patient
from maculink.research.criteria import EXAMPLES, FAIL, PASS, UNKNOWN, Criteria, load_criteria
from maculink.research.enrichment import screening_yield
from maculink.research.opt_out import OptOuts
from maculink.research.outcomes import Observation, Source, consistent, outcome_after
from maculink.research.readings import AtLeast
from maculink.runtime.errors import MaculinkError
from tests.support.peers import maculink

DETECTOR, EHR, GRADE = Source
# Dow et al., eTable 3: at an incidence of 0.75, 1.5, 3 and 5%.
ETABLE_3 = {
    (0.917, 0.800): [
        (205, 4869, 33, 4.5),
        (211, 4745, 65, 4.4),
        (222, 4514, 124, 4.1),
        (236, 4240, 194, 3.9),
    ],
    (0.591, 0.976): [
        (28, 35395, 157, 20.9),
        (33, 30764, 273, 18.2),
        (41, 24384, 432, 14.4),
        (52, 19102, 564, 11.3),
    ],
    (0.571, 0.955): [
        (49, 20431, 87, 11.7),
        (53, 18907, 162, 10.8),
        (61, 16453, 282, 9.4),
        (71, 14025, 400, 8.0),
    ],
}


@pytest.mark.parametrize("point", ETABLE_3)
def test_the_papers_table_is_reproduced_to_the_digits_printed(point):
    yields = (screening_yield(*point, incidence) for incidence in (0.0075, 0.015, 0.03, 0.05))
    assert [(*map(round, y[:3]), round(y.enrichment, 1)) for y in yields] == ETABLE_3[point]


def test_the_command_takes_shares_or_percentages_and_guesses_at_neither():
    point = (
        "screen-yield",
        "--sensitivity",
        "0,917",
        "--specificity",
        "80%",
        "--json",
        "--incidence",
    )
    assert round(json.loads(maculink(*point, "0.03").stdout)["screened"]) == 4514
    assert "such as 3%" in maculink(*point, "3").stderr
    assert "does not predict conversion" in maculink("screen-yield", "--incidence", "3%").stderr


@pytest.mark.parametrize(
    ("wanted", "reading", "verdict"),
    [
        ({"min": 2, "max": 4}, 2.0, PASS),
        ({"min": 2, "max": 4}, 4.01, FAIL),
        ({"min": 2, "max": 4}, None, UNKNOWN),
        ({"min": 2, "max": 4}, AtLeast(3), UNKNOWN),
        ({"min": 2, "max": 4}, AtLeast(5), FAIL),
        ({"min": 2}, AtLeast(3), PASS),
        ({"min": 2}, AtLeast(1), UNKNOWN),
    ],
)
def test_a_reading_against_its_bounds(wanted, reading, verdict):
    (judge,) = Criteria(name="a", version=1, criteria={"atrophy_area_mm2": wanted}).judges
    assert judge(reading) is verdict


@given(st.data())
def test_unknown_never_passes_but_one_alternative_is_enough(data):
    criteria = load_criteria("likely-to-convert")
    verdicts = dict.fromkeys(criteria.criteria, PASS)
    for name in data.draw(st.sets(st.sampled_from(list(verdicts)), max_size=2)):
        verdicts[name] = data.draw(st.sampled_from([UNKNOWN, FAIL]))
    unmet = {name for name, verdict in verdicts.items() if verdict}
    assert (criteria.overall(list(verdicts.values())) is PASS) == (unmet < set(criteria.any_of))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("atrophy_area = { min = 1 }", "Did you mean atrophy_area_mm2"),
        ("age_years = true", "write age_years as"),
        ("atrophy = { min = 1 }", "true or false"),
        ("age_years = { min = 80, max = 50 }", "no higher than max"),
        ("age_years = { minimum = 50 }", "minimum"),
    ],
)
def test_a_bad_criterion_is_named(tmp_path, line, message):
    (path := tmp_path / "trial.toml").write_text(f'name = "a"\nversion = 1\n[criteria]\n{line}')
    with pytest.raises(MaculinkError, match=message):
        load_criteria(str(path))


def test_both_examples_load_under_different_labels():
    assert len({load_criteria(name).label for name in EXAMPLES}) == 2


def test_an_opt_out_survives_a_spreadsheet_or_else_stops_the_export(tmp_path):
    (path := tmp_path / "out.csv").write_text("Opt-outs\n\nName;Patient ID\nA;7\nB;ab-12\nC;99\n")
    opt_outs = OptOuts(path)
    people = [[Patient("0007")], [Patient("new"), Patient("AB12")], [Patient("70")], []]
    assert (list(map(opt_outs.excludes, people)), opt_outs.unmatched) == (
        [True, True, False, True],
        1,
    )
    for content, message in (
        ("patient_id\n1,23E+11\n", "rounded|more cells"),
        ("7\n8\n", "patient_id"),
    ):
        path.write_text(content)
        with pytest.raises(MaculinkError, match=message):
            OptOuts(path)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([(12, True, DETECTOR)], (True, DETECTOR)),
        ([(12, True, DETECTOR), (12.5, True, EHR)], (True, EHR)),
        ([(6, False, DETECTOR)], (None, DETECTOR)),  # too short a follow-up
        ([(6, False, DETECTOR), (20, True, DETECTOR)], (None, DETECTOR)),  # it cannot be dated
        ([(12, False, DETECTOR), (20, True, EHR)], (False, DETECTOR)),
        ([(6, True, DETECTOR), (12, False, GRADE)], (False, GRADE)),
        ([(6, True, DETECTOR), (12, False, DETECTOR)], (False, DETECTOR)),  # it does not heal
        ([(6, True, EHR), (12, False, DETECTOR)], (True, EHR)),
    ],
)
def test_conversion_within_13_months(later, expected):
    start = date(2020, 1, 1)
    seen = [Observation(start + timedelta(months * 30.44), *rest) for months, *rest in later]
    outcome = outcome_after(start, consistent(seen))
    assert (outcome.converted, outcome.source) == expected
