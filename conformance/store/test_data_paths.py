"""The lake's files: each form of path that DuckDB takes, their own keys, and slow reads."""

import base64
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import duck, program, s3_mock, seed, tls

SLOW_READ = float(os.environ.get("CONFORMANCE_SLOW_READ", "2"))
TOTAL = "SELECT sum(n) AS total FROM t"


@dataclass
class Lake:
    catalog: Path
    data: Path


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("paths")
    with seed.attach(directory) as con:
        con.execute("CREATE TABLE t AS SELECT range AS n FROM range(100)")
    program.run("import", seed.source(directory), directory / "catalog")
    return Lake(directory / "catalog", directory / "data")


def every_cloud(mock, prefix=""):
    """An endpoint and keys for each cloud, all of them the mock's."""
    account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
    own = {
        "AZURE_STORAGE_ENDPOINT": mock.endpoint,
        "AZURE_STORAGE_ACCOUNT_NAME": "configured",
        "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"secret").decode(),
        "AZURE_ALLOW_HTTP": "true",
        "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account),
        "GOOGLE_BASE_URL": mock.endpoint,
        "GOOGLE_ALLOW_HTTP": "true",
    }
    own |= {name: value for name, value in mock.environment().items() if name.startswith("AWS_")}
    return mock.environment() | {prefix + name: value for name, value in own.items()}


def total(catalog, data_path, env, **options):
    flags = ["--data-path", data_path] if data_path else []
    done = program.run("sql", catalog, TOTAL, "--format", "csv", *flags, env=env, **options)
    return int(done.stdout.split()[-1])


@pytest.mark.parametrize("scheme", ["s3a", "s3n", "r2", "gs", "gcs"])
def test_each_name_for_a_bucket(scheme, lake, mock):
    mock.upload(lake.data, "files/a b%20")
    assert total(lake.catalog, f"{scheme}://files/a b%20/", every_cloud(mock)) == 4950


@pytest.mark.parametrize(
    ("root", "account"),
    [
        ("az://files", "configured"),
        ("azure://files", "configured"),
        ("az://named.blob.core.windows.net/files", "named"),
        ("azure://named.blob.core.chinacloudapi.cn/files", "named"),
        ("abfss://named.dfs.core.windows.net/files", "named"),
        ("abfss://files@named.dfs.core.windows.net", "named"),
        ("abfs://files@named.dfs.core.usgovcloudapi.net", "named"),
    ],
)
def test_each_form_of_azure_path(root, account, lake, mock):
    mock.upload(lake.data, "files/v1.0/a@b")
    assert total(lake.catalog, f"{root}/v1.0/a@b/", every_cloud(mock)) == 4950
    signers = {request.headers["authorization"].partition(":")[0] for request in mock.requests}
    assert signers == {f"SharedKey {account}"}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_web_server_is_sent_the_url_as_it_stands_and_no_keys(scheme, lake, mock, tmp_path):
    authority = tls.Authority(tmp_path)
    with s3_mock.serve(authority.server() if scheme == "https" else None) as web:
        web.upload(lake.data, "public/a b")
        env = every_cloud(mock) | {"SSL_CERT_FILE": str(authority.cert)}
        assert total(lake.catalog, f"{web.endpoint}/public/a%20b/", env) == 4950
    assert all(request.target.startswith("/public/a%20b/main/t/") for request in web.requests)
    assert not any("authorization" in request.headers for request in web.requests)
    assert mock.requests == []


def test_a_web_server_with_an_unknown_certificate_is_not_read(lake, mock, tmp_path):
    with s3_mock.serve(tls.Authority(tmp_path / "own").server()) as web:
        web.upload(lake.data, "public")
        env = every_cloud(mock) | {"SSL_CERT_FILE": str(tls.Authority(tmp_path / "other").cert)}
        with pytest.raises(RuntimeError, match="exited with 1"):
            total(lake.catalog, f"{web.endpoint}/public/", env)
    assert web.requests == []


def test_a_tilde_is_the_readers_home(tmp_path):
    first, second, catalog = tmp_path / "first", tmp_path / "second", tmp_path / "catalog"
    first.mkdir()
    with duck.connect("sqlite_scanner") as con:
        con.execute(f"""
            SET home_directory = {duck.quote(first)};
            ATTACH {duck.quote("ducklake:" + seed.source(tmp_path))} AS lake (DATA_PATH '~/files/');
            CREATE TABLE lake.t AS SELECT range AS n FROM range(100)""")
    program.run("import", seed.source(tmp_path), catalog, env={"HOME": str(first)})
    assert total(catalog, None, {"HOME": str(first)}) == 4950

    home = {"HOME": str(shutil.move(first, second))}
    assert total(catalog, None, home) == 4950
    program.run("verify", catalog, env=home)
    (second / "files").rename(second / "moved")
    assert total(catalog, "~/moved/", home) == 4950


@pytest.mark.parametrize(
    ("plain", "own"),
    [
        ({}, {}),
        # In one set of variables, each of these would win over the one that the files are given.
        (
            {"AWS_ENDPOINT": "AWS_ENDPOINT_URL_S3"},
            {"AWS_ENDPOINT": "AWS_ENDPOINT_URL", "AWS_REGION": "AWS_DEFAULT_REGION"},
        ),
    ],
    ids=["same names", "other names"],
)
def test_the_files_have_their_own_endpoint_region_and_keys(plain, own, lake, mock):
    mock.upload(lake.catalog, "lake/catalog")
    with s3_mock.serve() as other:
        # The bucket's name is the same, so that cannot be what tells the two apart.
        other.upload(lake.data, "lake/data")
        settings = {
            "AWS_ENDPOINT": other.endpoint,
            "AWS_REGION": "eu-north-1",
            "AWS_ACCESS_KEY_ID": "data-id",
            "AWS_SECRET_ACCESS_KEY": "data-secret",
        }
        env = {plain.get(name, name): value for name, value in mock.environment().items()}
        env["AWS_SESSION_TOKEN"] = "plain-token"
        env |= {f"LAKEFLIGHT_DATA_{own.get(name, name)}": v for name, v in settings.items()}
        assert total("s3://lake/catalog", "s3://lake/data/", env) == 4950
        program.run("verify", "s3://lake/catalog", "--data-path", "s3://lake/data/", env=env)

    def seen(server):
        return {(*r.signer, r.headers.get("x-amz-security-token")) for r in server.requests}

    assert seen(mock) == {("plain-id", "us-east-1", "plain-token")}
    assert seen(other) == {("data-id", "eu-north-1", None)}


def test_what_the_files_are_not_given_comes_from_the_plain_variables(lake, mock):
    mock.upload(lake.data, "lake/data")
    env = mock.environment() | {"AWS_SESSION_TOKEN": "plain-token"}
    env["LAKEFLIGHT_DATA_AWS_REGION"] = "eu-north-1"
    assert total(lake.catalog, "s3://lake/data/", env) == 4950
    seen = {(*r.signer, r.headers.get("x-amz-security-token")) for r in mock.requests}
    assert seen == {("plain-id", "eu-north-1", "plain-token")}


@pytest.mark.parametrize("scheme", ["az", "gs"])
def test_the_prefix_serves_the_other_clouds_too(scheme, lake, mock):
    with s3_mock.serve() as other:
        other.upload(lake.data, "files/data")
        env = every_cloud(other, "LAKEFLIGHT_DATA_") | every_cloud(mock)
        assert total(lake.catalog, f"{scheme}://files/data/", env) == 4950
    assert mock.requests == []


def test_a_read_goes_on_as_long_as_bytes_keep_coming(lake, mock):
    mock.upload(lake.data, "lake/data")
    mock.next_read_takes = SLOW_READ
    # A short run shortens the limit instead, to show that it is one on silence.
    env = mock.environment() | ({"AWS_READ_TIMEOUT": "1s"} if SLOW_READ < 30 else {})
    assert total(lake.catalog, "s3://lake/data/", env) == 4950
    assert mock.next_read_takes == 0


def test_a_read_that_stalls_fails(lake, mock):
    mock.upload(lake.data, "lake/data")
    mock.stalls = True
    env = mock.environment() | {"AWS_READ_TIMEOUT": "100ms"}
    with pytest.raises(RuntimeError, match=r"(?s)exited with 1.*\.parquet"):
        total(lake.catalog, "s3://lake/data/", env, timeout=60)
