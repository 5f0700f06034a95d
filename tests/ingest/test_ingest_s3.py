"""Sources at an address, against a real S3-compatible server on loopback."""

import gzip

import boto3
import pytest
from moto.server import ThreadedMotoServer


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
