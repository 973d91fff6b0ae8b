"""A real worker on servers that demand TLS and credentials."""

import base64
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from deploy.local.credentials import Credentials
from streams.clients.kafka import Cluster
from streams.clients.producer import Sender
from streams.settings import load_settings
from tests.ops.mock_http import serving
from tests.ops.running import get, note
from tests.service.service import CHARTSTREAM

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"
ERASURE_SECRET = "a-secret-for-erasures"
WRONG = "a-wrong-password"


@pytest.fixture(scope="module")
def kafka(start_lasting_kafka):
    # Kafka's default validator of tokens takes those that are not signed.
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    login = f'{module} required unsecuredLoginStringClaim_sub="broker";'
    properties = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.clients.oauthbearer.sasl.jaas.config": login,
    }
    server = start_lasting_kafka(secured=True, properties=properties)
    yield server
    server.kill()


@pytest.fixture(scope="module")
def documented_acl():
    return re.search(r"^user chartstream on >PASSWORD (.+)$", MANUAL.read_text(), re.MULTILINE)[1]


@pytest.fixture
def secure(kafka, start_redis, documented_acl, configure, tmp_path):
    """Starts a secured Redis and points the settings at both, with the secrets in files."""

    def secure(prefix, **options):
        redis = start_redis(secured=True, **{"acl": documented_acl.replace("~", f"~{prefix}"), **options})
        folder = tmp_path / "secrets"
        folder.mkdir(mode=0o700)
        secrets = {
            "kafka_password": kafka.credentials.password,
            "redis_password": redis.credentials.password,
            "secret": ERASURE_SECRET,
        }
        for name, value in secrets.items():
            (folder / f"chartstream_{name}").write_text(value + "\n")
        configure(secrets_dir=folder, topic_prefix=prefix, partitions=3, connect_seconds=60)
        configure(
            brokers=kafka.bootstrap, kafka_protocol="SASL_SSL", kafka_ca_file=kafka.credentials.authority
        )
        configure(redis_url=redis.url, redis_ca_file=redis.credentials.authority)
        configure(kafka_username="chartstream", redis_username="chartstream")
        return redis, [*secrets.values(), WRONG]

    return secure


def refusal(secrets):
    """What a worker prints when it cannot start. A process of its own shows librdkafka's output too."""
    done = subprocess.run(
        [CHARTSTREAM, "worker", "--agents", "notes"], capture_output=True, text=True, timeout=300
    )
    printed = done.stdout + done.stderr
    assert done.returncode == 1
    assert not [secret for secret in secrets if secret in printed]
    return printed.splitlines()[-1]


@pytest.mark.parametrize(("mechanism", "nodes"), [("SCRAM-SHA-512", "one"), ("PLAIN", "cluster")])
def test_serves_and_prints_no_secret(
    secure, configure, start_worker, chartstream, tmp_path, mechanism, nodes
):
    _, secrets = secure(f"{nodes}.", cluster=nodes == "cluster")
    configure(kafka_mechanism=mechanism)
    settings = load_settings()
    with Sender(settings) as sender:
        sender.send_pairs("notes", [(b"n%d" % n, note(f"n{n}")) for n in range(20)])
    worker = start_worker()
    worker.wait_for("events_total", "notes", value=20)
    worker.wait_for("lag_known", "notes", value=1)

    segments = chartstream("tail", "note.segments.History", "--from-start", "--no-follow").stdout
    assert len({json.loads(line)["note_id"] for line in segments.splitlines()}) == 20
    shown = [get(f"{worker.url}/metrics")[1], repr(settings), settings.model_dump_json()]
    shown += [chartstream(*command).output for command in (["doctor"], ["lag"], ["dead-letters", "list"])]
    assert worker.stop() == 0
    shown.append(chartstream("state", "backup", tmp_path / "backup").output)
    shown.append(chartstream("state", "restore", tmp_path / "backup").output)
    shown.append(chartstream("erase", "nobody", "--wait", 0, status=3).output)
    shown.append(chartstream("state", "rebuild").output)
    assert not [secret for secret in secrets for text in [*shown, worker.printed] if secret in text]


def test_kafka_refuses_a_wrong_password_or_authority(secure, configure, chartstream, kafka, tmp_path):
    _, secrets = secure("wrong.")
    configure(kafka_password=WRONG, connect_seconds=5)
    assert "Authentication failed" in refusal(secrets)
    report = chartstream("doctor", status=1).output
    assert "CHARTSTREAM_KAFKA_" in report
    assert WRONG not in report
    configure(kafka_password=kafka.credentials.password, kafka_ca_file=Credentials(tmp_path).authority)
    assert "certificate verify failed" in refusal(secrets)


def test_redis_refuses_a_wrong_password_or_authority(secure, configure, chartstream, tmp_path):
    redis, secrets = secure("wrong.")
    configure(redis_url=redis.url.replace("//", f"//chartstream:{WRONG}@"))
    assert "Redis denied access" in refusal(secrets)
    assert WRONG not in chartstream("doctor", status=1).output
    configure(redis_url=redis.url, redis_ca_file=Credentials(tmp_path).authority)
    assert "certificate verify failed" in refusal(secrets)


@pytest.mark.parametrize("acl", ["~other:* +@all", "~* +@all -@scripting"])
def test_doctor_finds_an_acl_that_is_too_narrow(secure, chartstream, acl):
    secure("narrow.", acl=acl)
    assert re.search("fail +redis +Redis denied access", chartstream("doctor", status=1).output)


def test_oauthbearer_takes_its_token_from_the_token_url(secure, configure, chartstream, kafka):
    def token(path, headers):
        asked.append(headers["Authorization"])
        claims = {"sub": "chartstream", "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
        return 200, {"access_token": "".join(part.decode().rstrip("=") + "." for part in parts)}

    secure("oauth.")
    asked = []
    with serving(token) as url:
        configure(kafka_mechanism="oauthbearer", kafka_token_url=url)
        assert "oauth.claims: created" in chartstream("topics", "create").stdout
        assert "oauth.claims" in chartstream("lag").stdout
    assert set(asked) == {
        "Basic " + base64.b64encode(f"chartstream:{kafka.credentials.password}".encode()).decode()
    }


def test_gssapi_is_given_the_principal_and_no_password(configure):
    configure(
        kafka_protocol="SASL_SSL",
        kafka_mechanism="GSSAPI",
        kafka_username="chartstream",
        kafka_password=WRONG,
    )
    config = Cluster(load_settings()).config()
    assert (config["sasl.mechanism"], config["sasl.kerberos.principal"]) == ("GSSAPI", "chartstream")
    assert "sasl.password" not in config
