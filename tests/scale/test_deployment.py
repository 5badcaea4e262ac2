"""Behind nginx and PgBouncer, from a generated client, and on platforms that will not do."""

import os
import re
import socket
import ssl
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import closing
from hashlib import sha1
from pathlib import Path

import httpx
import pytest
import sqlalchemy
import yaml

from slopewise import Client, SlopewiseError
from slopewise.client import connection
from slopewise.settings import Settings
from slopewise.store.handle import open_store
from tests.data import ROOT
from tests.scale.servers import LOOPBACK, Nginx, PgBouncer, program
from tests.service import LINE, body, environment, free_port, refusal

KEY = "the-key"


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(api_key=KEY)


@pytest.fixture(scope="module")
def nginx(service):
    """The example in the docs. Under /locked/, the same with a password of nginx's own."""
    (block,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    with closing(Nginx()) as server:
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
        files = f"-keyout key.pem -out cert.pem -addext subjectAltName=IP:{LOOPBACK}"
        assert server.spawn(program("openssl"), *f"{request} {files}".split()).wait() == 0
        (server.folder / "users").write_bytes(b"ann:{SHA}" + b64encode(sha1(b"pass").digest()))
        (location,) = re.findall(r"location.*?}", block, re.S)
        locked = location.replace("/sw", "/locked").replace(
            "{", "{ auth_basic private; auth_basic_user_file users;"
        )
        block = block.replace(location, f"{location} {locked}").replace("/etc/ssl/slopewise/", "")
        block = block.replace("listen 443", f"listen {LOOPBACK}:{server.port}")
        server.url = f"https://{LOOPBACK}:{server.port}"
        yield server.start(block.replace("http://127.0.0.1:8000", service.url))


@pytest.mark.extended
def test_links_are_right_under_a_prefix_and_tls(nginx):
    trusted = ssl.create_default_context(cafile=nginx.folder / "cert.pem")
    options = {"verify": trusted, "trust_env": False, "follow_redirects": True, "timeout": 120}
    base = f"{nginx.url}/sw"
    with httpx.Client(base_url=base, headers={"Authorization": f"Bearer {KEY}"}, **options) as web:

        def follow(response):
            return body(web.get(response.url.join(response.headers["location"])))

        dataset = follow(web.post("/v1/datasets", content="x,y\n" + "1,3\n2,5\n3,7\n" * 200_000))
        job = follow(web.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "y"}))
        assert "event: end" in web.get(f"/v1/jobs/{job['id']}/events").text
        assert web.get("/v1/jobs/", params={"limit": 1}).url == f"{base}/v1/jobs?limit=1"
        assert body(web.get("/openapi.json"))["servers"] == [{"url": "/sw"}]
        for page in (web.get("/"), web.get("/docs")):
            links = re.findall(r'(?:src|href)="([^"#]+)"', page.text)
            assert {web.head(page.url.join(link)).status_code for link in links} <= {200, 405}
            assert all(str(page.url.join(link)).startswith(base) for link in links)


@pytest.mark.extended
def test_the_client_passes_a_private_authority_and_a_proxys_password(nginx, monkeypatch):
    with Client(f"{nginx.url}/sw", KEY) as client, pytest.raises(SlopewiseError) as refused:
        list(client.jobs())
    assert "SSL_CERT_FILE" in refused.value.detail

    monkeypatch.setenv("SSL_CERT_FILE", str(nginx.folder / "cert.pem"))
    for url in (f"{nginx.url}/sw", f"{nginx.url}/locked".replace("//", "//ann:pass@")):
        with Client(url, KEY) as client:
            assert client.upload(LINE).rows == 4


@pytest.mark.extended
def test_a_connect_timeout_is_tried_again_and_then_named(monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.1)
    # One waiting connection fills its queue, so the system ignores any more.
    with socket.create_server((LOOPBACK, 0), backlog=0) as busy:
        address, started = busy.getsockname(), time.monotonic()
        with (
            socket.create_connection(address),
            Client(f"{LOOPBACK}:{address[1]}", timeout=5) as client,
            pytest.raises(SlopewiseError, match="timed out"),
        ):
            list(client.jobs())
    assert time.monotonic() - started > sum(connection.BRIEFLY)


def test_a_proxy_that_the_client_cannot_use_is_named(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", f"socks4://{LOOPBACK}:{free_port()}")
    # Making a client connects to nothing.
    with pytest.raises(SlopewiseError, match="ALL_PROXY"):
        Client("http://127.0.0.2")
    monkeypatch.setenv("NO_PROXY", "127.0.0.2")
    Client("http://127.0.0.2").close()


@pytest.mark.extended
def test_pgbouncer_in_transaction_mode(postgresql, start_service):
    with closing(PgBouncer(postgresql)) as pooler:
        service = start_service(database_url=pooler.start().url)
        dataset = service.upload(LINE)
        for job in [service.start_job(dataset, "y", name="line") for _ in range(10)]:
            assert service.finish(job).items() >= {"status": "succeeded", "attempt": 1}.items()
            assert service.predict("line", LINE)
        service.stop()
    assert "Traceback" not in service.log()


def refusal_to_start(tmp_path, prelude="", exit_code=1, **settings):
    script = f"{prelude}\nfrom slopewise.cli import main; main()"
    command = [sys.executable, "-c", script, "serve", "--port", "0", "--data-dir", tmp_path]
    run = subprocess.run(command, env=environment(**settings), capture_output=True, text=True)
    assert run.returncode == exit_code
    assert "Traceback" not in run.stderr
    return run.stderr


@pytest.mark.extended
def test_an_old_sqlite_is_named(tmp_path):
    prelude = "import sqlite3; sqlite3.sqlite_version_info = (3, 34, 1)"
    assert "SQLite 3.35" in refusal_to_start(tmp_path, prelude)


@pytest.mark.extended
def test_an_old_processor_is_named(tmp_path):
    """polars' own check runs, on a report of the processor that lacks everything."""
    prelude = """
import collections, importlib.util, sys
folder = importlib.util.find_spec("polars").submodule_search_locations[0]
spec = importlib.util.spec_from_file_location("polars._cpu_check", f"{folder}/_cpu_check.py")
check = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(check)
flags = dict.fromkeys(check._read_cpu_flags(), False)
check._read_cpu_flags = lambda: flags
"""
    assert "AVX2" in refusal_to_start(tmp_path, prelude)


@pytest.mark.extended
def test_a_database_that_will_not_do_is_named_in_one_line(postgresql, tmp_path):
    url = sqlalchemy.make_url(postgresql.url)
    postgresql.run_sql("CREATE DATABASE old ENCODING 'SQL_ASCII' TEMPLATE template0")
    assert "UTF8" in refusal_to_start(tmp_path, database_url=url.set(database="old"))

    postgresql.run_sql('CREATE USER "Ann"', "CREATE USER bob")
    as_ann = url.set(username="Ann").render_as_string()
    (line,) = refusal_to_start(tmp_path, database_url=as_ann).splitlines()
    postgresql.run_sql(line[line.index("GRANT") :])
    open_store(Settings(data_dir=tmp_path, database_url=as_ann)).close()

    as_bob = url.set(username="bob")
    (line,) = refusal_to_start(tmp_path, exit_code=3, database_url=as_bob).splitlines()
    assert "permission denied" in line


def test_with_no_key_nothing_is_answered_through_nginx(start_service):
    service = start_service(workers=0)
    with closing(Nginx()) as nginx:
        address = f"{LOOPBACK}:{nginx.port}"
        nginx.start(f"server {{ listen {address}; location / {{ proxy_pass {service.url}; }} }}")
        for path in ("/", "/v1/datasets"):
            answer = httpx.get(f"http://{address}{path}", trust_env=False)
            assert refusal(answer, 403)["code"] == "forwarded_request"


def test_compose_passes_every_setting_on():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    settings = {f"SLOPEWISE_{name.upper()}" for name in Settings.model_fields if name != "data_dir"}
    for name in ("api", "worker", "cluster-api", "cluster-worker"):
        given = services[name]["environment"]
        assert settings - given.keys() == set(), name
        assert "PASSWORD" not in (given["SLOPEWISE_DATABASE_URL"] or "")
        # The cluster's own S3 server would refuse a token from the shell.
        assert ("AWS_SESSION_TOKEN" in given) == (not name.startswith("cluster"))


@pytest.mark.extended
def test_a_generated_client_does_the_whole_job(service, tmp_path):
    (tmp_path / "openapi.json").write_text(service.client.get("/openapi.json").text)
    (tmp_path / "config.yml").write_text("post_hooks: []")
    generate = (
        "generate --path openapi.json --config config.yml --meta none --output-path generated"
    )
    generator = Path(program("openapi-python-client", ROOT / ".tools/generator/bin"))
    said = subprocess.check_output(
        [generator, *generate.split()], cwd=tmp_path, stderr=subprocess.STDOUT, text=True
    )
    # It cannot send a raw CSV body, and has the form for that.
    assert said.count("WARNING") == said.count("Unsupported content type text/csv"), said
    script = Path(__file__).with_name("generated_client.py").read_text()
    subprocess.run(
        [generator.with_name("python"), "-c", script, service.url, KEY], cwd=tmp_path, check=True
    )
