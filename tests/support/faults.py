"""Pushes scans while everything is killed or frozen at random."""

import contextlib
import itertools
import random
import sqlite3
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import psutil
from pydicom import dcmread

from maculink.demo.eyes import DRUSEN_EYE
from maculink.demo.opt import generated_opt
from maculink.demo.server import Server
from maculink.dicom.network import DestinationAway
from maculink.runtime.supervisor import free_port
from tests.support import peers
from tests.support.peers import wait_for
from tests.support.scans import renewed, saved, sr_numbers

LEASE_S = 2
PACS = (
    "import pathlib, sys, time; from maculink.demo.pacs import StandInPacs; "
    "StandInPacs(pathlib.Path(sys.argv[1]), int(sys.argv[2])); time.sleep(1e6)"
)


def service(server, name):
    return next(p for p in psutil.Process(server.process.pid).children() if p.cmdline()[-1] == name)


def family(process):
    return [process, *process.children(recursive=True)]


OUR_PROCESSES = {
    **{
        name: lambda s, n=name: family(service(s, n))
        for name in ("listener", "worker", "results", "ehr", "web")
    },
    "a worker's child": lambda server: service(server, "worker").children()[:1],
    "Triton's keeper": lambda server: [service(server, "triton")],
    "Triton": lambda server: service(server, "triton").children()[:1],
    "Triton's backend": lambda server: service(server, "triton").children()[0].children()[:1],
}


def signal_each(processes, method):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            getattr(process, method)()


class Peer:
    """A program that is started again whenever it has been killed."""

    def __init__(self, stack, start):
        self._stack, self._start = stack, start
        self.start()

    def start(self):
        self._process = self._stack.enter_context(self._start())

    def processes(self):
        return family(psutil.Process(self._process.pid))

    def kill(self):
        signal_each(processes := self.processes(), "kill")
        self._process.wait()
        psutil.wait_procs(processes, timeout=1)


class Storm:
    def __init__(self, folder, stack, *, is_distributed, seed):
        self.folder, self.random, self.done = folder, random.Random(seed), Counter()
        pacs_port, redis_port = free_port(), free_port()
        command = [sys.executable, "-P", "-c", PACS, folder / "pacs", pacs_port]
        self.peers = {"the PACS": Peer(stack, lambda: peers.daemon(command, pacs_port))}
        settings = {"pacs": f"DEMO_PACS@127.0.0.1:{pacs_port}", "mllp_port": free_port()}
        if is_distributed:
            cluster = stack.enter_context(peers.PostgreSQL())
            self.peers["the database"] = Peer(stack, cluster.running)
            self.peers["the broker"] = Peer(stack, lambda: peers.redis(redis_port))
            settings["database_url"] = cluster.create_database()
            settings["broker_url"] = f"redis://127.0.0.1:{redis_port}"
        self.server = stack.enter_context(Server(folder, lease_s=LEASE_S, **settings))

    def run(self, scans, faults):
        """Returns the studies that were acknowledged. The scans keep in step with the faults."""
        scan, turns = generated_opt(DRUSEN_EYE, shape=(25, 384, 256)), threading.Semaphore(0)

        def push(number):
            turns.acquire()
            own = renewed(scan, PatientID=f"P{number}")
            path = saved(own, self.folder)
            wait_for(lambda: self._is_acknowledged(path), seconds=600)
            path.unlink()
            return own.StudyInstanceUID

        victims = [*OUR_PROCESSES, "the database", "the broker", "the PACS"]
        rounds = (self.random.sample(victims, len(victims)) for _ in itertools.count())
        with ThreadPoolExecutor(3) as senders:
            studies = senders.map(push, range(scans))
            try:
                for victim in itertools.islice(itertools.chain.from_iterable(rounds), faults):
                    turns.release(-(-scans // faults))
                    time.sleep(self.random.uniform(0.1, 0.3 * scans / faults + 0.4))
                    self._strike(victim, is_fatal=self.random.random() < 0.6)
            finally:
                turns.release(scans)
            studies = set(studies)
        ledger = self.server.ledger()
        wait_for(lambda: self.server.is_idle(ledger) or time.sleep(0.5), seconds=120 + scans)
        self.server.wait_until(lambda: self.server.get("/readyz")[0] == 200, "recover")
        return studies

    def _is_acknowledged(self, path):
        try:
            self.server.push(path)
        except DestinationAway:
            time.sleep(0.5)
            return False
        return True

    def _strike(self, victim, *, is_fatal):
        pause_s = self.random.uniform(0.5, 1.5 * LEASE_S)  # some outlast a lease
        if victim in self.peers and is_fatal:
            self.peers[victim].kill()
            time.sleep(pause_s / 2)
            self.peers[victim].start()
        elif victim in self.peers or victim in OUR_PROCESSES:
            processes = wait_for(lambda: self._processes(victim))
            signal_each(processes, "kill" if is_fatal else "suspend")
            time.sleep(pause_s * (not is_fatal))
            signal_each(processes, "resume")
        elif victim == "the database":  # SQLite has no process, but its file can be locked
            is_fatal, path = False, self.server.data_dir / "ledger.db"
            with contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
                db.execute("BEGIN EXCLUSIVE")
                time.sleep(pause_s)
        else:  # the broker's files: its messages are lost, and one is half written
            is_fatal, folder = True, self.server.data_dir / "broker"
            for message in folder.glob("*.msg"):
                message.unlink(missing_ok=True)
            (folder / "0_half.maculink.msg").write_text('{"body": ')
        self.done[victim, "killed" if is_fatal else "frozen"] += 1

    def _processes(self, victim):
        with contextlib.suppress(StopIteration, IndexError, psutil.Error):  # it is being replaced
            return (
                self.peers[victim].processes()
                if victim in self.peers
                else OUR_PROCESSES[victim](self.server)
            )


def faulty_studies(pacs_folder, studies):
    """Those that the PACS does not hold exactly one SR with numbers and one PDF of."""
    held = defaultdict(list)
    for path in pacs_folder.iterdir():
        document = dcmread(path)
        is_sound = document.Modality != "SR" or sr_numbers(path)
        held[document.StudyInstanceUID].append(document.Modality if is_sound else "failure")
    return {
        s: held[s]
        for s in studies | held.keys()
        if sorted(held[s]) != ["DOC", "SR"] or s not in studies
    }
