"""The commands of docs/archive.md's walk-through, as they stand there. It shows no accuracy."""

import csv
import json
import re
import shlex
from contextlib import chdir

from maculink.demo.server import Server
from tests.support.peers import REPOSITORY, need_triton
from tests.support.scans import real_opt, renewed, saved, sr_items


def documented_commands():
    section = (REPOSITORY / "docs/archive.md").read_text().partition("## A walk-through")[2]
    lines = re.findall(r"^maculink (?!serve)(.*)$", section.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_from_an_archive_to_a_demonstration_risk_in_a_new_report_and_back(pacs, scan, tmp_path):
    need_triton()
    with chdir(tmp_path), Server(tmp_path, pacs=pacs.address) as server:

        def risk_of(instance):
            server.push(saved(instance, tmp_path))
            server.wait_until_idle()
            return sr_items(pacs.reports[-1])["GA-RISK"]

        def succeed(*command):
            result = server.run(*command)
            assert result.returncode == 0, result.stderr
            server.wait_until_idle()
            return result.stdout

        for command in documented_commands():
            if command[:2] == ["models", "compare"]:
                assert pacs.received == [], "neither a backfill nor a shadow sends anything"
                live = risk_of(renewed(scan))
                assert live.ConceptCodeSequence[0].CodeValue == "NOT-ASSESSED"
                compared = json.loads(succeed(*command, "--json"))
            else:
                succeed(*command)

        with (tmp_path / "outcomes/manifest.csv").open() as file:
            first_visits = [row for row in csv.DictReader(file) if row["converted"]]
        assert [row["converted"] for row in first_visits] == ["yes", "no"] * 5
        assert {(row["outcome_source"], row["converted_from"]) for row in first_visits} == {
            ("model", "detector")
        }
        (risk,) = (entry for entry in compared["entries"] if entry["key"] == "ga_conversion_risk")
        assert (compared["scans"], risk["both"]) == (5, 0)
        assert risk["only_candidate"] >= 2
        assert (tmp_path / "run/ga_conversion.png").stat().st_size > 10_000

        generated, real = risk_of(renewed(scan, PatientID="new")), risk_of(real_opt("amd2"))
        assert 0 <= generated.MeasuredValueSequence[0].NumericValue <= 100
        assert generated.ContentSequence[0].ConceptCodeSequence[0].CodeValue == "DEMONSTRATION"
        assert real.ConceptCodeSequence[0].CodeValue == "NOT-ASSESSED"
        points = json.loads(
            succeed("screen-yield", "--incidence", "3%", "--models-dir", "run/models", "--json")
        )
        assert list(points["operating_points"]) == ["youden", "high_specificity"]

        succeed("models", "rollback", "ga_progression")
        assert risk_of(renewed(scan, PatientID="later")).ValueType == "CODE"
        assert "restarting" not in server.log_path.read_text()
