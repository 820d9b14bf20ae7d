"""The systems at the other end, as the settings name them."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, IPvAnyNetwork, model_validator

HTTP_URL = r"^$|^https?://[^/\s@]+(/[^\s?#]*)?$"


def _ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text.strip()):
        raise ValueError("an AE title has 1 to 16 plain ASCII characters, and no backslash")
    return text.strip()


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Port = Annotated[int, Field(ge=1, le=65535)]
Token = Annotated[str, Field(repr=False, pattern=r"^[!-~]*$")]
Documents = Annotated[tuple[Literal["sr", "pdf", "capture"], ...], Field(min_length=1)]


class Peer(BaseModel, frozen=True, extra="forbid"):
    """A DICOM service, written `AE@HOST:PORT` or `tls://AE@HOST:PORT`."""

    ae_title: AeTitle
    host: str
    port: Port
    tls: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        form = r"(?P<tls>(?i:tls)://)?(?P<ae_title>.+)@\[?(?P<host>[^@\s]+?)\]?:(?P<port>\d+)"
        if not (match := re.fullmatch(form, value.strip())):
            raise ValueError("write it as AE@HOST:PORT")
        return match.groupdict() | {"tls": bool(match["tls"])}


class Destination(BaseModel, frozen=True, extra="forbid"):
    """Where reports go: to a `dicom` peer by C-STORE, or to a DICOMweb `url` by STOW-RS."""

    name: str = Field(pattern=r"^[\w-]{1,32}$")
    dicom: Peer | None = None
    url: str = Field(default="", pattern=HTTP_URL)
    token: Token = ""
    documents: Documents | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.dicom) == bool(self.url):
            raise ValueError("a destination has either `dicom` or `url`")
        return self


class Sender(BaseModel, frozen=True, extra="forbid"):
    """A system that may send scans."""

    ae_title: AeTitle
    address: IPvAnyNetwork
    issuer: str = ""  # of its patient identifiers, where an instance names none
