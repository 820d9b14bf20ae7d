"""Asks a FHIR server for what has changed. Its place is committed with the facts of each page."""

import functools
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2
import structlog
from pydantic import BaseModel

from maculink.chart.facts import Entry
from maculink.feeds import fhir
from maculink.feeds.dates import seconds_of
from maculink.feeds.faults import Malformed
from maculink.feeds.files import MAX_JSON_BYTES
from maculink.ledger import installed
from maculink.ledger.ledger import Ledger
from maculink.pipeline.feeds import record_live, site_interpreter
from maculink.runtime.errors import Outage
from maculink.runtime.settings import Settings
from maculink.runtime.tls import client_context

PAGE_SIZE = 500
OVERLAP_S = 60  # a slow transaction can commit after a later one has been seen
GONE = {404, 410}
NOT_OFFERED = {400, 403, 404, 405, 422, 501}

log = structlog.get_logger()


class ServerAway(Outage):
    reason = "fhir_server_away"

    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status


class Cursor(BaseModel):
    since: float = 0  # all that changed before then has been read
    next_page: str = ""  # of a search that is under way
    began: float = 0  # when that search did, by the server's clock
    newest: float = 0  # the latest change that it has shown


class Poller:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._searches, self._ledger = settings.fhir_searches, ledger
        self._base = httpx2.URL(settings.fhir_url.rstrip("/") + "/")
        self._interpreter = site_interpreter(settings)
        token = {"Authorization": f"Bearer {settings.fhir_token}"} if settings.fhir_token else {}
        self._client = httpx2.Client(
            headers={"Accept": "application/fhir+json", **token},
            timeout=60,
            trust_env=False,  # patient data goes by no proxy that happens to be set
            verify=client_context(settings),
        )

    def poll(self) -> None:
        """One failing search does not hold up the others."""
        reader = fhir.FhirReader(
            self._interpreter,
            f"FHIR at {self._base.host}",
            functools.lru_cache(1000)(self._resource),
        )
        for search in self._searches:
            kind = search.partition("?")[0]
            try:
                if since := self._follow(search, reader):
                    self._deletions(kind, since, reader)
            except ServerAway as error:
                log.warning("cannot poll", resource=kind, cause=str(error))

    def _follow(self, search: str, reader: fhir.FhirReader) -> float:
        """Reads a search to its end. Returns the time from which deletions can matter."""
        cursor = self._cursor(search)
        first = self._base.join(search).copy_merge_params({"_count": PAGE_SIZE})
        if cursor.since:
            first = first.copy_merge_params({"_lastUpdated": f"ge{_instant(cursor.since)}"})
        self._pages(search, cursor, first, reader, only_deletions=False)
        return cursor.since

    def _deletions(self, kind: str, since: float, reader: fhir.FhirReader) -> None:
        """A search never shows them, and not every server keeps a history."""
        name = f"{kind}/_history"
        cursor = self._cursor(name)
        cursor.since = cursor.since or since
        first = self._base.join(name).copy_merge_params(
            {"_count": PAGE_SIZE, "_since": _instant(cursor.since)}
        )
        try:
            self._pages(name, cursor, first, reader, only_deletions=True)
        except ServerAway as error:
            if error.status not in NOT_OFFERED:
                raise

    def _pages(
        self,
        name: str,
        cursor: Cursor,
        first: httpx2.URL,
        reader: fhir.FhirReader,
        *,
        only_deletions: bool,
    ) -> None:
        seen = set()
        while True:
            try:
                page, server_time = self._get(
                    self._base.join(cursor.next_page) if cursor.next_page else first
                )
            except ServerAway as error:
                if cursor.next_page and 400 <= error.status < 500 and error.status != 429:
                    self._save(name, Cursor(since=cursor.since), [])  # the server has forgotten it
                raise
            try:
                if page["resourceType"] != "Bundle":
                    raise ServerAway("The server's answer is not a Bundle.")
                members = page.get("entry", [])
                changed = (
                    m.get("resource", {}).get("meta", {}).get("lastUpdated")
                    or m.get("response", {}).get("lastModified")
                    for m in members
                )
                cursor.newest = max([cursor.newest, *(seconds_of(at or "") for at in changed)])
                following = next(
                    (str(k["url"]) for k in page.get("link", []) if k["relation"] == "next"), ""
                )
                if only_deletions:
                    page["entry"] = [
                        m for m in members if m.get("request", {}).get("method") == "DELETE"
                    ]
            except fhir.WRONG_SHAPE:
                raise ServerAway("The server's Bundle is malformed.") from None
            if following in seen:
                raise ServerAway("The server's pages go round in a circle.")
            seen.add(following)
            cursor.began, cursor.next_page = cursor.began or server_time, following
            if not following:
                # What changed while the pages were being read may have been passed over.
                cursor.since = max(cursor.since, min(cursor.newest, cursor.began) - OVERLAP_S)
                cursor.began = cursor.newest = 0
            self._save(name, cursor, list(reader.read(page)))
            if not following:
                return

    def _resource(self, name: str) -> fhir.Json | None:
        try:
            return self._get(self._base.join(name))[0]
        except ServerAway as error:
            if error.status in GONE:
                return None
            raise

    def _get(self, url: httpx2.URL) -> tuple[fhir.Json, float]:
        """With the time by the server's clock."""
        if (url.scheme, url.netloc) != (self._base.scheme, self._base.netloc):
            raise ServerAway(
                "The server links to another host than fhir_url's, which is not followed."
            )
        try:
            with self._client.stream("GET", url) as response:
                if response.status_code != 200:
                    raise ServerAway(
                        f"The server answered {response.status_code}.", response.status_code
                    )
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_JSON_BYTES:
                        raise ServerAway("The server's answer is too large.")
            stamp = response.headers.get("Date")
            return fhir.parse(bytes(body)), (
                parsedate_to_datetime(stamp) if stamp else datetime.now(UTC)
            ).timestamp()
        except (httpx2.HTTPError, Malformed, ValueError) as error:
            raise ServerAway(f"The server cannot be read: {type(error).__name__}.") from None

    def _cursor(self, name: str) -> Cursor:
        with self._ledger.transaction() as db:
            return Cursor.model_validate_json(installed.value(db, self._key(name)) or "{}")

    def _save(self, name: str, cursor: Cursor, entries: list[Entry]) -> None:
        with self._ledger.transaction() as db:
            record_live(db, "fhir_poll", entries)
            installed.set_value(db, self._key(name), cursor.model_dump_json())

    def _key(self, name: str) -> str:
        return f"ehr.cursor.{self._base}{name}"


def _instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
