"""Every acknowledged scan ends with exactly one report, whatever dies on the way."""

import contextlib
import os
import time
from pathlib import Path

import psutil
import pytest
from redis import Redis

from maculink.demo.server import Server
from maculink.pipeline.broker import QUEUE
from maculink.runtime.supervisor import free_port
from tests.support.faults import Peer, Storm, faulty_studies, service, signal_each
from tests.support.peers import need_triton, redis, wait_for
from tests.support.scans import renewed, saved


def descendants(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def living(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process for process in processes if is_alive(process)]


@pytest.mark.parametrize(("is_distributed", "seed"), [(False, 1), (True, 2)])
def test_with_everything_killed_or_frozen_once_each_scan_has_one_report(
    tmp_path, is_distributed, seed
):
    need_triton()
    with contextlib.ExitStack() as stack:
        storm = Storm(tmp_path, stack, is_distributed=is_distributed, seed=seed)
        before = descendants(storm.server)
        studies = storm.run(scans=12, faults=12)
        assert set(living(before)) <= set(descendants(storm.server)), "an orphan was left"
    assert len(studies) == len(storm.done) == 12
    assert faulty_studies(tmp_path / "pacs", studies) == {}
    assert (storm.server.data_dir / "broker").exists() != is_distributed


def test_a_worker_that_finishes_while_redis_is_down_takes_work_again(pacs, scan, tmp_path):
    port, scans = free_port(), [renewed(scan), renewed(scan)]
    settings = {"pacs": pacs.address, "broker_url": f"redis://127.0.0.1:{port}"}
    with contextlib.ExitStack() as stack:
        broker = Peer(stack, lambda: redis(port))
        server = stack.enter_context(Server(tmp_path, worker_processes=1, **settings))
        signal_each(children := service(server, "worker").children(), "suspend")
        server.push(saved(scans[0], tmp_path))
        wait_for(lambda: Redis(port=port).llen(QUEUE) > 1)  # so the worker holds all it may
        broker.kill()
        signal_each(children, "resume")
        server.wait_until_idle()
        time.sleep(1)  # for its acknowledgement
        broker.start()
        server.push(saved(scans[1], tmp_path))
        server.wait_until_idle()
    assert faulty_studies(tmp_path / "pacs", {each.StudyInstanceUID for each in scans}) == {}


def test_a_worker_whose_idle_children_are_killed_takes_work_again(pacs, scan, tmp_path):
    with Server(tmp_path, pacs=pacs.address) as server:
        signal_each(service(server, "worker").children(), "kill")
        server.push(saved(scan, tmp_path))
        wait_for(lambda: len(pacs.received) == 2, seconds=30)


def test_a_frozen_service_is_replaced(tmp_path):
    server = Server(tmp_path)
    server.start("listener")
    try:
        server.wait_until(lambda: server.get("/readyz")[0] == 200, "become ready")
        (frozen := service(server, "listener")).suspend()
        run_dir = Path(frozen.environ()["PROMETHEUS_MULTIPROC_DIR"])
        for sign_of_life in run_dir.glob("listener.*"):  # as it would be after a minute
            os.utime(sign_of_life, (0, 0))
        wait_for(lambda: not living([frozen]))
        server.wait_until(lambda: server.get("/readyz")[0] == 200, "recover")
    finally:
        server.stop()


def test_killing_or_stopping_serve_leaves_no_process_and_loses_nothing(pacs, scan, tmp_path):
    need_triton()
    scans = [renewed(scan) for _ in range(3)]
    with Server(tmp_path, pacs=pacs.address, lease_s=2) as server:
        before = descendants(server)
        for each in scans:
            server.push(saved(each, tmp_path))
        server.process.kill()
        server.process.wait()
        wait_for(lambda: not living(before), seconds=10)
        server.start()
        server.wait_until_idle()
        last = descendants(server)
    assert faulty_studies(tmp_path / "pacs", {each.StudyInstanceUID for each in scans}) == {}
    assert server.process.returncode == 0
    wait_for(lambda: not living(last), seconds=2)
