import asyncio
import os
import socket
import threading

import pytest
from support.slots import PATH, is_running, written

from canaryone.config.keys import Masker
from canaryone.errors import SetupFailed
from canaryone.process.environment import Environment, RunningCommand
from canaryone.suite import Service
from canaryone.trial.services import running

LISTEN = (
    "exec python -S -c 'import os, socket, time; "
    's = socket.create_server(("127.0.0.1", int(os.environ["PORT"]))); time.sleep(120)\''
)


@pytest.fixture
def serve(tmp_path):
    def serve(**settings):
        services = {name: Service(**keys) for name, keys in settings.items()}
        return running(
            services,
            Environment.within(tmp_path, {**os.environ, "PATH": PATH}),
            tmp_path / "logs",
            Masker(["hunter222"]),
        )

    return serve


async def test_each_trial_gets_its_own_port_and_the_server_is_gone_afterwards(serve):
    web = {"my-web.1": {"start": LISTEN}}
    async with serve(**web) as first, serve(**web) as second:
        ports = {int(ports["MY_WEB_1_PORT"]) for ports in (first, second)}
        assert len(ports) == 2
        for port in ports:
            socket.create_connection(("127.0.0.1", port)).close()
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


async def test_services_know_each_others_ports_start_in_order_and_stop_in_reverse(serve, tmp_path):
    def service(name):
        start = f"echo {name} $PORT $DB_PORT $API_PORT hunter222; echo +{name} >> order; sleep 120"
        return {"start": start, "ready": f"grep -q {name} order", "stop": f"echo -{name} >> order"}

    async with serve(db=service("db"), api=service("api")) as ports:
        pass
    assert (tmp_path / "order").read_text().split() == ["+db", "+api", "-api", "-db"]
    logged = (tmp_path / "logs/service-db.log").read_text()
    assert logged.startswith("db {DB_PORT} {DB_PORT} {API_PORT} [masked]\n".format(**ports))


async def test_a_start_command_may_leave_its_server_in_the_background(serve, tmp_path):
    async with serve(api={"start": "sleep 120 & echo $! > pid", "ready": "test -s pid"}):
        assert is_running(pid := await written(tmp_path / "pid"))
    assert not is_running(pid)


@pytest.mark.parametrize(
    ("service", "message"),
    [
        ({"start": "echo no database; exit 2"}, "api exited 2 before it was ready.*no database"),
        ({"start": "sleep 120", "timeout": 0.1}, "api was not ready after 0.1 s"),
        ({"start": "sleep 120", "ready": "sleep 120", "timeout": 0.1}, "not ready.*`ready` timed out"),
    ],
)
async def test_one_that_does_not_come_up_is_a_setup_error_and_all_are_stopped(
    serve, tmp_path, service, message
):
    db = {"start": "echo $$ > pid; sleep 120", "ready": "test -s pid"}
    with pytest.raises(SetupFailed, match=f"(?s){message}"):
        async with serve(db=db, api={**service, "stop": "touch stopped"}):
            pass
    assert not is_running((tmp_path / "pid").read_text())
    assert (tmp_path / "stopped").exists() and (tmp_path / "logs/service-api.log").exists()


@pytest.mark.parametrize("ready", ["true", "false"])
async def test_cancellation_stops_the_service_and_keeps_its_log(serve, tmp_path, ready):
    async def trial():
        async with serve(
            api={"start": "echo up; echo $$ > pid; sleep 120", "ready": ready, "stop": "touch stopped"}
        ):
            await asyncio.sleep(120)

    task = asyncio.create_task(trial())
    pid = await written(tmp_path / "pid")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not is_running(pid) and (tmp_path / "stopped").exists()
    assert (tmp_path / "logs/service-api.log").read_text().startswith("up\n")


async def test_a_cancellation_during_the_start_keeps_the_log_and_runs_stop_before_the_kill(
    serve, tmp_path, monkeypatch
):
    start, cancelled = RunningCommand._start, threading.Event()

    def slow_to_return(*arguments):
        start(*arguments)
        cancelled.wait(60)

    async def trial():
        stop = "kill -0 $(cat pid) && touch stopped"
        async with serve(api={"start": "echo up; echo $$ > pid; sleep 120", "stop": stop}):
            pass

    monkeypatch.setattr(RunningCommand, "_start", slow_to_return)
    task = asyncio.create_task(trial())
    pid = await written(tmp_path / "pid")
    task.cancel()
    cancelled.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (tmp_path / "logs/service-api.log").read_text().startswith("up\n")
    assert not is_running(pid) and (tmp_path / "stopped").exists()
