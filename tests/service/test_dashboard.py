"""The dashboard in Chromium, and the API, on the demo's patient."""

import contextlib
import csv
import json
import re
import subprocess
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

import httpx2
import psutil
import pytest
from playwright.sync_api import expect
from pydicom import dcmread

from maculink.demo.server import COMMAND, Server
from maculink.dicom.sender import c_store
from maculink.documents.encapsulated import pdf_within
from maculink.ledger import tables
from maculink.ledger.ledger import Ledger
from maculink.runtime.peers import Peer
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import free_port
from tests.support.browser import chromium
from tests.support.peers import identity_provider, maculink, need_triton, wait_for
from tests.support.scans import SPOILT, real_opt, renewed, saved, sr_numbers

MARKUP = "<img src onerror>^\"'&amp;"
OPEN_TO_ALL = ("/healthz", "/readyz", "/metrics", "/sign-in")
FOR_SENDERS = ("/fhir", "/studies", "/studies/{study}")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    need_triton()
    folder, printed = tmp_path_factory.mktemp("demo"), ""
    command = [*COMMAND, "demo", "--stay"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout:
                printed += line
                if "Ctrl-C" in line:
                    break
            link, url, token = re.search(r"((http://[\d.:]+)/\S+=(\S+))", printed).groups()
            (serve,) = psutil.Process(process.pid).children()
            given = {k.removeprefix("MACULINK_").lower(): v for k, v in serve.environ().items()}
            yield SimpleNamespace(
                link=link,
                url=url,
                token=token,
                printed=printed,
                data_dir=Path(given["data_dir"]),
                port=int(given["port"]),
                pacs=folder / "maculink-demo",
            )
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not serve.is_running()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails the test if the console shows an error, but for a refusal's own status."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        yield page
    assert [error for error in errors if "status of 403" not in str(error)] == []


@pytest.fixture
def sign_in(demo, page):
    def as_new(name, path="/open?patient=GENERATED"):
        page.goto(demo.url + path)
        page.get_by_label("Token").fill(new_token(demo, name))
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".who")).to_have_text(name)

    return as_new


@pytest.fixture
def api(demo):
    headers = {"Authorization": f"Bearer {demo.token}"}
    with httpx2.Client(base_url=demo.url, headers=headers, trust_env=False) as client:
        yield client


def new_token(demo, name, *options):
    return maculink("token", name, *options, "--data-dir", demo.data_dir, check=True).stdout.strip()


def push(demo, api, scan, folder):
    listener = Peer(ae_title="MACULINK", host="127.0.0.1", port=demo.port)
    c_store([saved(scan, folder)], listener, Settings())
    wanted = {"accession": scan.AccessionNumber}
    wait_for(lambda: api.get("/api/reports", params=wanted).json()["reports"])


def test_the_demo_ends_on_a_generated_patient_with_several_visits(demo, page):
    assert "on Triton" in demo.printed
    page.goto(demo.link)
    expect(page.get_by_role("heading", level=1)).to_have_text("Generated, Patient")
    expect(page.locator(".headline")).to_contain_text("New fluid")
    expect(page.locator(".headline")).to_contain_text("12 weeks since the last injection")
    expect(page.locator(".list tr")).to_have_count(8)
    assert demo.token not in page.url


def test_a_wrong_token_is_refused_and_signing_out_ends_the_session(demo, page, sign_in):
    page.goto(f"{demo.url}/sign-in#token=wrong")
    expect(page.get_by_role("alert")).to_have_text("That token is not valid.")
    sign_in("leaver")
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.context.add_cookies(cookies)
    page.goto(demo.url)
    expect(page.get_by_label("Token")).to_be_visible()


def test_revoking_a_token_ends_its_sessions(demo, page, sign_in):
    sign_in("revoked")
    new_token(demo, "revoked", "--revoke")
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_search_finds_by_name_identifier_and_accession(page, sign_in):
    sign_in("searcher", "/")
    for words, count in (("patient GENERATED", 8), ("generated", 8), ("DEMO-0L", 1), ("%", 0)):
        page.get_by_role("searchbox").fill(words)
        page.get_by_role("searchbox").press("Enter")
        expect(page.get_by_role("heading")).to_contain_text(words)
        expect(page.get_by_role("link", name="Generated, Patient")).to_have_count(count)


def test_the_viewer_scrolls_by_wheel_and_keys_with_overlays_on_or_off(page, sign_in):
    sign_in("viewer")
    label, picture = page.locator("output"), page.locator(".bscan img")
    expect(label).to_have_text("Line 25 of 49")
    page.keyboard.press("ArrowUp")
    expect(label).to_have_text("Line 26 of 49")
    picture.hover()
    page.mouse.wheel(0, 100)
    expect(label).to_have_text("Line 25 of 49")
    with_overlays = picture.screenshot()
    page.keyboard.press("o")
    expect(picture).to_have_attribute("src", re.compile(r"/24\?overlays=false"))
    assert picture.screenshot() != with_overlays
    for _ in range(6):
        page.keyboard.press("PageDown")
    expect(label).to_have_text("Line 1 of 49")


def test_no_page_is_wider_than_a_phone(demo, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(demo.link)
    page.wait_for_url("**/scans/*")
    for url in (page.url, *(demo.url + path for path in ("/", "/cohort", "/scores", "/audit"))):
        page.goto(url)
        expect(page.get_by_text("being calculated")).to_have_count(0, timeout=30_000)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, url


def test_markup_in_a_name_stays_text_and_a_failed_scan_is_flagged(
    demo, api, page, sign_in, scan, tmp_path
):
    SPOILT["noise"][0](scan)
    scan = renewed(scan, PatientName=MARKUP, PatientID="<b>", AccessionNumber="<i>")
    push(demo, api, scan, tmp_path)
    sign_in("<u>", "/")
    expect(page.get_by_role("row").filter(has_text="<i>")).to_contain_text("Not analysed")
    page.get_by_role("link", name=MARKUP.replace("^", ", ")).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP.replace("^", ", "))
    expect(page.locator(".headline")).to_contain_text("does not mean that the scan is normal")


def test_grades_export_as_a_set_that_evaluate_scores(demo, api, page, sign_in, tmp_path):
    scan = renewed(real_opt("healthy3"), PatientID="graded", AccessionNumber="G1")
    push(demo, api, scan, tmp_path)
    sign_in("grader", "/open?accession=G1")
    for finding, grade, verdict in (
        ("Intraretinal fluid", "None", "Confirmed"),
        ("Subretinal fluid", "Found", "Corrected"),
    ):
        form = page.get_by_role("form", name=finding)
        form.get_by_role("button", name=grade).click()
        expect(form).to_contain_text(f"{verdict} by grader")

    maculink("grades", "--data-dir", demo.data_dir, "--out", tmp_path / "set", check=True)

    rows = list(csv.DictReader((tmp_path / "set/labels.csv").read_text().splitlines()))
    assert len(rows) == scan.NumberOfFrames
    assert [rows[0][f"volume_{name}"] for name in ("irf", "srf", "elm")] == ["no", "yes", ""]
    assert "graded" not in str(rows)
    scored = maculink("evaluate", "biomarkers", tmp_path / "set", "--json", check=True)
    assert "volume_srf_f1" in scored.stdout


def test_the_api_serves_what_the_pacs_was_sent(demo, api):
    wanted = {"patient_id": "GENERATED", "limit": 5}
    first = api.get("/api/reports", params=wanted).json()
    rest = api.get("/api/reports", params=wanted | {"after": first["next"], "limit": 100}).json()
    current = [each for each in first["reports"] + rest["reports"] if not each["superseded"]]
    assert (len(current), rest["next"]) == (8, None)
    stored = {dcmread(path).SOPInstanceUID: path for path in demo.pacs.iterdir()}
    pages = [pdf_within(each) for each in map(dcmread, stored.values()) if each.Modality == "DOC"]
    uid = current[-1]["uid"]
    centre = api.get(f"/api/reports/{uid}").json()["measurements"]["thickness_centre"]
    assert centre["value"] == sr_numbers(stored[uid])["57109-1"]
    assert api.get(f"/api/reports/{uid}/pdf").content in pages
    assert uid.encode() in api.get(f"/api/reports/{uid}/sr").content
    assert api.get("/api/reports/1.2.3").status_code == 404
    assert "/api/reports/{uid}/pdf" in api.get("/openapi.json").json()["paths"]


def test_nothing_else_answers_without_signing_in(demo):
    """The routes are read from the source, so that a new one cannot be forgotten here."""
    from maculink import web

    checked = 0
    for source in map(Path.read_text, Path(web.__file__).parent.glob("*.py")):
        prefix = "".join(re.findall(r'prefix="(.*?)"', source))
        for method, path in re.findall(r'@(?:router|app)\.(get|post)\(\s*"(.*?)"', source):
            if path not in OPEN_TO_ALL + FOR_SENDERS:
                url = demo.url + re.sub(r"\{.*?\}", "1", prefix + path)
                for headers in (
                    {},
                    {"Authorization": "Bearer x"},
                    {"Cookie": "maculink_session=x"},
                ):
                    answer = httpx2.request(method, url, headers=headers, trust_env=False)
                    assert answer.status_code == 401, url
                checked += 1
    assert checked >= 16


def test_a_form_needs_its_sessions_seal_and_our_own_origin(demo):
    with httpx2.Client(base_url=demo.url, trust_env=False) as session:
        form = {"token": new_token(demo, "victim"), "then": "//elsewhere.invalid"}
        foreign = {"Origin": "http://elsewhere.invalid"}
        assert session.post("/sign-in", data=form, headers=foreign).status_code == 403
        assert session.post("/sign-in", data=form).headers["location"] == "/"
        seal = re.search(r'name="seal" value="(\w+)"', session.get("/").text)[1]
        statuses = [
            session.post("/scans/1/grades/irf", data={"grade": "none", "seal": s}, headers=headers)
            for s, headers in (("", {}), (seal[::-1], {}), (seal, foreign), (seal, {}))
        ]
        assert [answer.status_code for answer in statuses] == [403, 403, 403, 303]
        assert session.post("/sign-in", data={"token": "x" * 20_000}).status_code == 413


def test_views_are_audited_and_only_operators_read_the_trail(demo, api, page, sign_in):
    sign_in("watched")
    expect(page.locator("output")).to_contain_text("Line")
    assert page.goto(f"{demo.url}/audit").status == 403
    trail = api.get("/audit", params={"patient": "GENERATED"}).text
    assert sorted(re.findall(r"<td>watched<td>(.*?)<td>", trail)) == [
        "looked at the images",
        "opened the patient&#39;s page",
    ]


def test_an_operator_finds_releases_and_withdraws_a_scan_and_stops_sending(
    demo, api, page, sign_in, scan, tmp_path
):
    push(demo, api, renewed(scan, PatientID="first", AccessionNumber="FIRST"), tmp_path)
    twin = renewed(scan, PatientID="first", AccessionNumber="TWIN")
    twin.PatientID = "second"
    c_store(
        [saved(twin, tmp_path)],
        Peer(ae_title="MACULINK", host="127.0.0.1", port=demo.port),
        Settings(),
    )
    wait_for(lambda: "same pixels under another" in api.get("/jobs?attention=true").text)
    sign_in("a reader", "/jobs")
    expect(page.get_by_role("alert")).to_have_text("This page is for operators.")

    page.goto(demo.link)
    page.get_by_role("link", name="Jobs").click()
    page.get_by_label("Accession or patient ID").fill("twin")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("button", name="Release").click()
    (report,) = wait_for(lambda: api.get("/api/reports?accession=TWIN").json()["reports"])
    page.get_by_text("Withdraw", exact=True).click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("button", name="Restore")).to_be_visible()
    assert api.get(f"/api/reports/{report['uid']}/pdf").status_code == 410
    assert api.get("/api/reports?accession=TWIN").json()["reports"][0]["withdrawn"]
    assert api.get("/open?accession=TWIN").status_code == 404
    assert "withdrew the scan" in api.get("/audit?patient=second").text

    for button, stopped in (("Stop sending", 1), ("Start sending", 0)):
        page.get_by_role("button", name=button).click()
        wait_for(lambda n=stopped: f"maculink_sending_stopped {n}.0" in api.get("/metrics").text)


def test_an_expectation_comes_before_the_forecast_and_is_scored_later(
    demo, page, sign_in, tmp_path
):
    sign_in("peeker")
    page.request.get(demo.url + page.get_by_role("link", name="PDF").get_attribute("href"))
    page.reload()
    expect(page.get_by_label("Letters that you expect")).to_have_count(0)
    page.context.clear_cookies()

    sign_in("guesser")
    assert "In 12 months" not in page.content()
    assert "Forecast acuity" not in page.content()
    page.get_by_label("Letters that you expect").fill("66")
    page.get_by_role("button", name="Save, then show").click()
    expect(page.locator("#forecast")).to_contain_text("You expected")
    expect(page.locator("#forecast")).to_contain_text("In 12 months")

    ledger = Ledger(Settings(data_dir=demo.data_dir))
    with contextlib.closing(ledger), ledger.transaction() as db:  # as if entered at the last visit
        last = {"last_day": date.today() - timedelta(weeks=12), "last_letters": 70}
        db.execute(tables.expectations.update().values(entered_on=last["last_day"], **last))
    wait_for(lambda: page.goto(f"{demo.url}/scores") and "<th>guesser" in page.content())
    cells = page.get_by_role("row").filter(has_text="guesser").get_by_role("cell").all_inner_texts()
    assert [cells[0], cells[1], cells[3]] == ["1", "4.0", "8.0"]


def test_openid_connect_signs_in_by_role(page, tmp_path, postgresql_url):
    issuer_port, web_port = free_port(), free_port()
    url, issuer = f"http://127.0.0.1:{web_port}", f"http://127.0.0.1:{issuer_port}"
    settings = {"oidc_client_id": "maculink", "oidc_client_secret": "s", "web_url": url}
    server = Server(
        tmp_path, web_port=web_port, oidc_issuer=issuer, database_url=postgresql_url, **settings
    )
    with identity_provider(tmp_path / "provider", issuer_port):
        server.start("web")
        try:
            server.wait_until(lambda: server.get("/readyz")[0] == 200, "become ready")
            statuses = {}
            for role in ("maculink-operator", "maculink-reader", "porter"):
                with httpx2.Client(follow_redirects=True, trust_env=False) as client:
                    client.put(
                        f"{issuer}/users/{role}",
                        content=json.dumps({"roles": [role]}),
                        headers={"content-type": "application/json"},
                    ).raise_for_status()
                    asked = client.get(f"{url}/sign-in/hospital", params={"then": "/?q=a"})
                    landed = client.post(asked.url, data={"sub": role})
                    statuses[role] = landed.status_code, client.get(f"{url}/audit").status_code
            assert list(statuses.values()) == [(200, 200), (200, 403), (403, 401)]
            assert server.get("/sign-in/callback?code=x&state=y")[0] == 403
            page.goto(url)
            expect(page.get_by_role("link", name="Use your hospital account")).to_be_visible()
            assert not (server.data_dir / "token").exists()
        finally:
            server.stop()
