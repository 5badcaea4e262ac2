"""Real servers on loopback. A test is skipped if one is not installed."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.data import ROOT
from tests.service import free_port, wait_until

LOOPBACK = "127.0.0.1"


def program(name, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed; see .ci/servers")


class Server:
    """Owns a temporary folder and some processes, until it is closed."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="slopewise-"))
        self.processes = []

    def spawn(self, *command, **options):
        with (self.folder / "log").open("ab") as log:
            arguments = list(map(str, command))
            process = subprocess.Popen(
                arguments, stdout=log, stderr=log, cwd=self.folder, **options
            )
        self.processes.append(process)
        return process

    def wait_for(self, process, condition):
        def is_ready():
            assert process.poll() is None, (self.folder / "log").read_text()
            return condition()

        wait_until(is_ready)

    def wait_for_port(self, process, port):
        def is_open():
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        self.wait_for(process, is_open)

    @contextmanager
    def frozen(self):
        """Its connections stay open and new ones are accepted, but nothing answers."""
        paused = [psutil.Process(each.pid) for each in self.processes if each.poll() is None]
        try:
            for process in paused:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
                    paused += process.children()
            yield
        finally:
            for process in paused:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)


class PostgreSQL(Server):
    def __init__(self):
        self.programs = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
        super().__init__()
        self.port = free_port()
        self.url = f"postgresql://postgres@{LOOPBACK}:{self.port}/postgres"
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.process = None

    def start(self):
        if not (self.folder / "data").exists():
            shutil.chown(self.folder, self.user or os.geteuid())
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
            assert self._run("initdb", "data", "--locale=C", *options).wait() == 0
        self.process = self._run(
            "postgres", "-D", "data", "-h", LOOPBACK, "-p", self.port, "-k", ""
        )
        probe = ["pg_isready", "-h", LOOPBACK, "-p", self.port]
        self.wait_for(self.process, lambda: self._run(*probe).wait() == 0)
        return self

    def run_sql(self, *statements):
        options = ["-h", LOOPBACK, "-p", self.port, "-U", "postgres", "-v", "ON_ERROR_STOP=1"]
        assert self._run("psql", *options, *(f"--command={s}" for s in statements)).wait() == 0

    def stop(self):
        """A clean shutdown, which first sends everything to any standby."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def crash(self):
        """An immediate shutdown: no checkpoint, and recovery from the log at the next start."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def close(self):
        self.crash()
        super().close()

    def _run(self, name, *arguments):
        return self.spawn(self.programs / name, *arguments, user=self.user)


class Standby(PostgreSQL):
    """A read-only server that follows `primary` until it is promoted."""

    def __init__(self, primary):
        super().__init__()
        shutil.chown(self.folder, self.user or os.geteuid())
        source = ["-h", LOOPBACK, "-p", primary.port, "-U", "postgres"]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        assert self._run("pg_basebackup", "-D", "data", *source, *options).wait() == 0


class PgBouncer(Server):
    """In transaction mode, with so few server connections that clients must share them."""

    def __init__(self, database):
        self.program = program("pgbouncer", "/usr/sbin")
        super().__init__()
        self.database, self.port = database, free_port()
        self.url = f"postgresql://postgres@{LOOPBACK}:{self.port}/postgres"

    def start(self):
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={LOOPBACK} port={self.database.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            "server_round_robin = 1\n"
        )
        process = self.spawn(self.program, "pgbouncer.ini", user=self.database.user)
        self.wait_for_port(process, self.port)
        return self


class Nginx(Server):
    def __init__(self):
        self.program = program("nginx", "/usr/sbin")
        super().__init__()
        self.port = free_port()

    def start(self, server_block):
        """The block must listen on `port`."""
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {paths}\n{server_block} }}"
        )
        process = self.spawn(self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
        self.wait_for_port(process, self.port)
        return self


class S3(Server):
    """SeaweedFS, with one bucket. Clients need `environment`."""

    def __init__(self):
        self.weed = program("weed", ROOT / ".tools/seaweedfs/bin")
        super().__init__()
        services = ("master", "volume", "filer", "s3")
        self.ports = {
            f"{name}.{kind}": free_port() for name in services for kind in ("port", "port.grpc")
        }
        endpoint = f"http://{LOOPBACK}:{self.ports['s3.port']}"
        self.bucket = f"http://{LOOPBACK}:{self.ports['filer.port']}/buckets/tables/"
        self.environment = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ENDPOINT": endpoint,
            # So that no client can fall back on a cloud's own address.
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_METADATA_ENDPOINT": endpoint,
        }

    def start(self):
        process = self.spawn(
            *(self.weed, "server", "-s3", f"-dir={self.folder}", "-master.telemetry=false"),
            *(f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-s3.port.iceberg=0"),
            *(f"-filer.localSocket={self.folder}/f.sock", f"-s3.localSocket={self.folder}/s.sock"),
            "-master.volumeSizeLimitMB=1024",
            *(f"-{option}={port}" for option, port in self.ports.items()),
            env=os.environ | self.environment,
        )
        self.wait_for(process, self._has_bucket)
        return self

    def holds(self, path):
        return httpx.head(self.bucket + path, trust_env=False).is_success

    def _has_bucket(self):
        with suppress(httpx.TransportError), httpx.Client(trust_env=False) as client:
            client.get(self.environment["AWS_ENDPOINT"])
            return client.post(self.bucket).is_success


class Dask(Server):
    """A scheduler and two worker processes."""

    def __init__(self):
        super().__init__()
        self.port = free_port()
        self.address = f"tcp://{LOOPBACK}:{self.port}"
        self.workers = []

    def start(self):
        self._run("scheduler", "--port", self.port)
        self.add_workers(2)
        return self

    def add_workers(self, count):
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", self.folder]
        self.workers += [self._run("worker", self.address, *options) for _ in range(count)]
        with self.client() as client:
            self.wait_for(self.workers[-1], lambda: len(client.nthreads()) == len(self.workers))

    def kill_worker(self):
        worker = self.workers.pop(0)
        worker.kill()
        worker.wait()

    def client(self):
        from distributed import Client

        return Client(self.address, timeout=120, set_as_default=False)

    def _run(self, role, *arguments):
        # Without a dashboard address, each opens an HTTP port on every interface.
        loopback = ["--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
        return self.spawn(sys.executable, "-m", "dask", role, *arguments, *loopback)
