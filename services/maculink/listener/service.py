"""Answers success only once an instance is on disk and in the ledger."""

import gc
import sys
import tempfile

import structlog

from maculink.dicom.instances import Instance
from maculink.dicom.receiver import Arrival, Receiver, Status
from maculink.ledger.ledger import Ledger
from maculink.pipeline.broker import Waker
from maculink.pipeline.ingest import Intake, Receipt
from maculink.runtime.supervisor import Assignment, stop_signal
from maculink.runtime.tls import server_context

log = structlog.get_logger()


def run(assignment: Assignment) -> None:
    settings, stopping = assignment.settings, stop_signal()
    ledger = Ledger(settings)
    intake = Intake(ledger, settings, Waker(assignment).wake)

    def admits(ae_title: str, host: str) -> bool:
        if not (sender := settings.sender_at(host, ae_title.strip())):
            log.warning("association refused: not among the senders", ae_title=ae_title, host=host)
        return bool(sender)

    def store(arrival: Arrival) -> Status:
        sender = settings.sender_at(arrival.host, arrival.ae_title.strip())
        announced = Instance(uid=arrival.instance_uid, sop_class_uid=arrival.sop_class_uid)
        receipt, _ = intake.receive(arrival.path, announced, sender.issuer if sender else "")
        return Status.OUT_OF_RESOURCES if receipt is Receipt.REFUSED else Status.SUCCESS

    tempfile.tempdir = str(ledger.files.incoming)  # where pynetdicom streams to
    address = "0.0.0.0" if settings.senders else "127.0.0.1", settings.port
    receiver = Receiver(
        settings.ae_title, address, store, admits, server_context(settings, "dicom")
    )
    sys.setswitchinterval(0.001)  # each answer passes through two threads that poll
    gc.freeze()  # or each full collection walks every imported library, while a sender waits
    assignment.readiness("listener").keep_up(ledger.check)
    stopping.wait()
    receiver.close()
