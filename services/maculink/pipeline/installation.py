"""Brings a data folder and its ledger up to this release."""

import secrets
import uuid
from contextlib import closing

from maculink.ledger import access, installed
from maculink.ledger.ledger import Ledger
from maculink.pipeline.model_versions import seed
from maculink.runtime.settings import Settings

DEVICE_UID, FIRST_TOKEN, SERVICE_SECRET = "device_uid", "first_token", "service_secret"
SECRET_HEADER = "maculink-secret"  # by which one of our services knows another
FIRST_USER = access.User("local", access.Role.OPERATOR)


def prepare(settings: Settings) -> None:
    """Any number of processes may do this at once."""
    with closing(Ledger(settings)) as ledger:
        ledger.migrate()
        with ledger.transaction() as db:
            seed(db, settings)
            installed.settle(db, DEVICE_UID, f"2.25.{uuid.uuid4().int}")
            installed.settle(db, SERVICE_SECRET, secrets.token_hex(32))
            if not settings.oidc_issuer and not installed.value(db, FIRST_TOKEN):
                installed.set_value(db, FIRST_TOKEN, "made")  # so that revoking it lasts
                settings.token_file.touch(mode=0o600)
                settings.token_file.write_text(access.grant(db, access.Kind.TOKEN, FIRST_USER))


def lasting_value(ledger: Ledger, name: str) -> str:
    with ledger.transaction() as db:
        value = installed.value(db, name)
    assert value, "it is set before any service starts"
    return value
