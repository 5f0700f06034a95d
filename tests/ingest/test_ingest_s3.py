"""Sources at an address, against a real S3-compatible server on loopback."""

import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from moto.server import ThreadedMotoServer

from ledger_pipelines.config.sources import Ingest, Source
from ledger_pipelines.ingest.find import discovery
from ledger_pipelines.ingest.find.discovery import client_options
from ledger_pipelines.ingest.read.fetching import fetch


@pytest.fixture
def store(monkeypatch, tmp_path):
    environment = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield boto3.client("s3", endpoint_url=f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    server.stop()


def test_a_bucket_is_read_like_a_folder(project, store):
    options = {"storage_options": {"endpoint_url": store.meta.endpoint_url}}

    def put(key, text):
        body = gzip.compress(text.encode()) if key.endswith(".gz") else text.encode()
        store.put_object(Bucket="logs", Key=key, Body=body)

    def night():
        report = project.read("s3://logs/decisions", "s3://logs/outcomes/*.csv", **options)
        return {f.path: "unchanged" if f.unchanged else project.counts(f) for f in report.files}

    store.create_bucket(Bucket="logs")
    put("decisions/day=1/a b.jsonl.gz", project.as_lines([project.decision(1)]))
    put("decisions/_SUCCESS", "")
    put("outcomes/1.csv", project.as_csv([project.outcome(1), project.outcome(2, "?")]))
    assert night() == {
        "s3://logs/decisions/day=1/a b.jsonl.gz": (1, 0, 0),
        "s3://logs/outcomes/1.csv": (1, 0, 1),
    }
    assert project.sql("select source_file, line from rejected") == [
        ("s3://logs/outcomes/1.csv", 3)
    ]

    put("decisions/2.jsonl", project.as_lines([project.decision(2, claimed_confidence=90)]))
    put("outcomes/1.csv", project.as_csv([project.outcome(1), project.outcome(2, False)]))
    assert night() == {
        "s3://logs/decisions/day=1/a b.jsonl.gz": "unchanged",
        "s3://logs/decisions/2.jsonl": (1, 0, 0),
        "s3://logs/outcomes/1.csv": (1, 1, 0),
    }
    assert project.verdicts() == [("a", 80, True), ("a", 90, False)]
    assert project.read("s3://logs/decisions/2.jsonl", **options).files[0].unchanged

    for address in ("s3://logs/absent.csv", "s3://absent/decisions"):
        [file] = project.read(address, **options).files
        assert file.refusal.startswith(f"{address}: there is nothing")
    stored = b"".join(path.read_bytes() for path in project.lake.root.rglob("*") if path.is_file())
    assert b"dummy-secret" not in stored


def test_an_unknown_protocol_is_refused_without_its_password(project):
    [file] = project.read("nosuch://me:hunter2@127.0.0.1/d.csv").files
    assert file.refusal.startswith("nosuch://127.0.0.1/d.csv: ")
    assert "hunter2" not in file.refusal


def test_a_glob_reads_the_folders_it_matches_but_no_unfinished_work(project, store):
    store.create_bucket(Bucket="spark")
    for number, key in enumerate(["d1/a.jsonl", "d2/x/b.jsonl", "d2/_temporary/0/try/c.jsonl"]):
        store.put_object(Bucket="spark", Key=key, Body=project.as_lines([project.decision(number)]))
    options = {"endpoint_url": store.meta.endpoint_url}
    for address in ("s3://spark/d*", "s3://spark/", "s3://spark/**/*.jsonl"):
        files = project.read(address, storage_options=options).files
        assert [file.path for file in files] == ["s3://spark/d1/a.jsonl", "s3://spark/d2/x/b.jsonl"]


@pytest.mark.parametrize("nested", [False, True])
def test_another_endpoint_has_no_instance_metadata_among_its_providers(nested):
    """Only the chain is looked at. No credentials are sought, and nothing is called."""
    endpoint = {"endpoint_url": "http://127.0.0.1:9"}
    given = {"client_kwargs": endpoint} if nested else endpoint
    system, _ = discovery.open_remote("s3://logs/a.csv", given)
    methods = [p.METHOD for p in system.session.get_component("credential_provider").providers]
    assert {"env", "shared-credentials-file"} <= set(methods)
    assert "iam-role" not in methods


def test_aws_itself_keeps_its_instance_roles():
    options = {"endpoint_url": "https://s3.eu-west-1.amazonaws.com"}
    assert client_options("s3://logs", options) == options


@pytest.mark.parametrize("ending", ["", "/", "/*.csv"])
def test_an_azure_address_keeps_its_account_and_container(project, monkeypatch, ending):
    system = MemoryFileSystem()
    system.pipe("/box/logs/a.csv", b"id")
    path = f"/box/logs{ending}".rstrip("/")
    monkeypatch.setattr(discovery, "open_remote", lambda *_: (system, path))
    folder = "abfss://box@firm.dfs.core.windows.net/logs"
    [log] = discovery.list_files(project.lake, Source(kind="decisions", path=folder + ending)).files
    assert log.address == log.name == f"{folder}/a.csv"


def test_a_large_file_comes_whole_from_a_server_without_ranges(tmp_path):
    content = b"0123456789abcde\n" * (2**20 + 9)
    (tmp_path / "big.csv").write_bytes(content)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = Source(kind="decisions", path=f"http://127.0.0.1:{server.server_port}/big.csv")
        [log] = discovery._list_remote(source).files
        copy = fetch(log, source, Ingest(), tmp_path)
        server.shutdown()
    assert copy.read_bytes() == content


def test_a_local_glob_leaves_unfinished_work_too(project, tmp_path):
    for name in ("out/a.csv", "out/_temporary/0/b.csv"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("id")
    source = Source(kind="decisions", path=f"{tmp_path}/out/**/*.csv")
    [log] = discovery.list_files(project.lake, source).files
    assert log.address.endswith("a.csv")


@pytest.mark.parametrize("pattern", ["**/*.parquet", "*", "*/*", "**"])
def test_a_glob_does_not_reach_into_another_lake(project, tmp_path, pattern):
    for name in ("day/a.parquet", "old/lake.json", "old/decisions/b.parquet"):
        (tmp_path / "out" / name).parent.mkdir(parents=True)
        (tmp_path / "out" / name).write_text("id")
    source = Source(kind="decisions", path=f"{tmp_path}/out/{pattern}")
    [log] = discovery.list_files(project.lake, source).files
    assert log.address.endswith("a.parquet")


@pytest.mark.parametrize("login", ["ann:secret", "ann:p@secret", "ann@firm.example:secret"])
def test_no_part_of_a_password_stays_in_a_sources_name(project, login):
    source = Source(kind="decisions", path=f"ftp://{login}@127.0.0.1/logs/a@b.csv")
    assert discovery.source_name(project.lake, source) == "ftp://127.0.0.1/logs/a@b.csv"
