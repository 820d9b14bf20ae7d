"""What is generated or written twice must be current."""

import re
import sys

from maculink.dicom.pixels import LOSSLESS
from maculink.research.readings import READINGS
from maculink.runtime.settings import Settings
from tests.support.peers import REPOSITORY, run
from tools.catalogue_table import tables


def test_the_committed_stubs_are_those_of_the_proto_files(tmp_path):
    run(
        "make",
        "stubs",
        f"STUBS={tmp_path}",
        f"PROTOC={sys.executable} -m grpc_tools.protoc",
        cwd=REPOSITORY,
        check=True,
    )
    generated = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*_pb2*")}
    source = REPOSITORY / "services"
    assert generated == {
        path.relative_to(source): path.read_text() for path in source.glob("*/*/*_pb2*")
    }


def test_the_manual_lists_the_catalogue():
    assert tables() in (REPOSITORY / "docs/reports.md").read_text()


def test_the_manual_lists_every_setting():
    manual = (REPOSITORY / "docs/configuration.md").read_text()
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in manual] == []


def test_the_manual_lists_every_metric_and_criterion_and_the_syntaxes_in_their_order():
    def manual(page):
        return (REPOSITORY / f"docs/{page}.md").read_text()

    source = "".join(path.read_text() for path in REPOSITORY.glob("services/maculink/*/metrics.py"))
    metrics = re.findall(r'(?:"maculink_|_gauges?\(\s*")(\w+)"', source)
    assert len(metrics) > 20
    assert [
        name for name in metrics if not re.search(f"`{name}(_total)?`", manual("operations"))
    ] == []
    assert [name for name in READINGS if f"`{name}`" not in manual("archive")] == []
    assert re.findall(r"`(1\.2\.840\.10008\.1\.2[.\d]*)`", manual("dicom")) == list(LOSSLESS)


def test_every_link_in_the_manual_leads_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in slugs, (page.name, path, anchor)
