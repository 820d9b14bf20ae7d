"""Settings: one TOML file, `MACULINK_*` variables over it, and flags over those."""

import difflib
import ipaddress
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    Field,
    IPvAnyNetwork,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict
from pydantic_settings import SettingsError as UnparsableVariable

from maculink.runtime.errors import MaculinkError
from maculink.runtime.peers import (
    HTTP_URL,
    AeTitle,
    Destination,
    Documents,
    Peer,
    Port,
    Sender,
    Token,
)

ENV_PREFIX = "MACULINK_"
FHIR_TYPES = (
    "Patient",
    "Observation",
    "Condition",
    "Procedure",
    "MedicationAdministration",
    "MedicationStatement",
)


Protocol = Literal["dicom", "mllp", "http", "grpc"]
GRPC_ADDRESS = r"^$|^[^/\s]+:\d+$|^unix:/.+$"
PACS = "pacs"  # the name of that setting's destination
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
# Not resolved, since a renewed certificate often comes as a changed link.
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class SettingsError(MaculinkError):
    """A setting is unknown, or its value cannot be used."""


class Settings(BaseSettings):
    """docs/configuration.md describes each of these."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, extra="forbid", frozen=True)

    data_dir: Folder = Path("maculink-data")
    ae_title: AeTitle = "MACULINK"
    port: Port = 11112
    senders: tuple[Sender, ...] = ()
    pacs: Annotated[Peer | None, NoDecode] = None
    destinations: tuple[Destination, ...] = ()
    documents: Documents = ("sr", "pdf")
    silent: bool = False
    quiet_s: float = Field(10, ge=0, le=3600)
    skip_words: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    archive: Annotated[Peer | None, NoDecode] = None
    prior_studies: int = Field(4, ge=0, le=100)
    prior_wait_s: float = Field(20, ge=0, le=3600)
    old_study_days: int | None = Field(None, ge=1)
    keep_pixels_days: float | None = Field(None, ge=0)
    min_free_gb: float = Field(2, ge=0)
    tls_certificate: File | None = None
    tls_key: File | None = None
    tls_ca: File | None = None
    tls_on: tuple[Protocol, ...] = ("dicom", "mllp", "http", "grpc")
    tls_client_certificates: tuple[Protocol, ...] = ()
    mllp_port: Port | None = None
    ehr_senders: tuple[IPvAnyNetwork, ...] = ()
    fhir_url: str = Field("", pattern=HTTP_URL)
    fhir_token: Token = ""
    fhir_searches: tuple[str, ...] = FHIR_TYPES
    fhir_poll_s: float = Field(60, ge=0.1)
    acuity_scale: Literal["letters", "logmar", "decimal"] | None = None
    issuer_aliases: dict[str, str] = {}
    ehr_rules: Folder | None = None
    web_host: str = "127.0.0.1"
    web_port: Port = 8080
    web_url: str = Field("", pattern=r"^$|^https?://[^/\s@]+/?$")
    oidc_issuer: str = Field(
        "", pattern=r"^$|^https://\S+$|^http://(127\.0\.0\.1|localhost)[:/]\S*$"
    )
    oidc_client_id: str = ""
    oidc_client_secret: str = Field("", repr=False)
    oidc_scope: str = "openid profile"
    oidc_roles_claim: str = "roles"
    oidc_roles: dict[str, Literal["reader", "operator"]] = {
        "maculink-reader": "reader",
        "maculink-operator": "operator",
    }
    database_url: str = Field("", pattern=r"^$|^(sqlite|postgresql)(\+\w+)?://")
    broker_url: str = Field("", pattern=r"^$|^rediss?://")
    triton_address: str = Field("", pattern=GRPC_ADDRESS)
    triton_tls: bool = False
    triton_dir: Folder = user_data_path("maculink") / "triton"
    results_address: str = Field("", pattern=GRPC_ADDRESS)
    models_dir: Folder | None = None
    worker_processes: int = Field(2, ge=1, le=64)
    lease_s: float = Field(10, ge=2)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.oidc_issuer and not (self.oidc_client_id and self.web_url):
            raise ValueError("oidc_issuer needs oidc_client_id and web_url")
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("tls_certificate and tls_key go together")
        if any(not (self.tls_ca and self.has_tls(each)) for each in self.tls_client_certificates):
            raise ValueError("tls_client_certificates needs tls_ca, and TLS on each of its ports")
        names = [destination.name for destination in self.all_destinations]
        if len(set(names)) < len(names):
            raise ValueError(f"destinations need different names, and `pacs` has the name {PACS}")
        return self

    @property
    def all_destinations(self) -> tuple[Destination, ...]:
        first = [Destination(name=PACS, dicom=self.pacs)] if self.pacs else []
        return (*first, *self.destinations)

    def documents_for(self, destination: Destination) -> Documents:
        return destination.documents or self.documents

    def has_tls(self, protocol: Protocol) -> bool:
        return bool(self.tls_certificate) and protocol in self.tls_on

    @property
    def served_models_dir(self) -> Path:
        return self.data_dir / "models"

    @property
    def pseudonym_key_file(self) -> Path:
        return self.data_dir / "pseudonyms.key"

    @property
    def token_file(self) -> Path:
        return self.data_dir / "token"

    @property
    def is_web_secure(self) -> bool:
        return self.web_url.startswith("https:") or self.has_tls("http")

    def sender_at(self, host: str, ae_title: str | None = None) -> Sender | None:
        """HTTP has no AE titles. Until senders are named, anyone on this machine is one."""
        address = ipaddress.ip_address(host)
        if not self.senders and address.is_loopback:
            return Sender(ae_title="LOCAL", address=ipaddress.ip_network(address))
        there = (sender for sender in self.senders if address in sender.address)
        return next((sender for sender in there if ae_title in {None, sender.ae_title}), None)

    def admits_ehr(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        if not self.ehr_senders:
            return address.is_loopback
        return any(address in network for network in self.ehr_senders)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    from_file = read_toml(config) if config else {}
    refuse_unknown(from_file, list(Settings.model_fields))
    refuse_unknown(
        (name for name in os.environ if name.startswith(ENV_PREFIX)),
        [ENV_PREFIX + name.upper() for name in Settings.model_fields],
    )
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**(from_file | EnvSettingsSource(Settings)() | given))
    except UnparsableVariable as error:
        raise SettingsError(
            f"A {ENV_PREFIX} variable that holds a list or a table must be JSON: {error}"
        ) from None
    except ValidationError as error:
        raise SettingsError(f"Bad setting. {faults_of(error)}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot read {path} as TOML in UTF-8: {error}") from None


def faults_of(error: ValidationError) -> str:
    """Without the values: a URL may hold a password."""
    places = (
        (".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, "))
        for e in error.errors()
    )
    return "; ".join(f"{place}: {fault}" if place else fault for place, fault in places)


def refuse_unknown(names: Iterable[str], known: list[str], kind: str = "setting") -> None:
    for name in names:
        if name not in known:
            similar = difflib.get_close_matches(name, known)
            hint = f" Did you mean {similar[0]}?" if similar else ""
            raise SettingsError(f"There is no {kind} called {name}.{hint}")
