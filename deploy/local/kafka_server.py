"""Apache Kafka in KRaft mode, run from the jars that pom.xml names."""

import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

from deploy.local.credentials import Credentials
from deploy.local.processes import HOST, PATIENCE_SECONDS, Cluster, Node, ServerError, free_port

HERE = Path(__file__).resolve().parent
JARS = (HERE.parents[1] / ".local").resolve() / "kafka-jars"
CONSUMER_GROUPS_TOOL = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"

_JAVA = [
    *("java", "-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
    "-Djava.net.preferIPv4Stack=true",
    f"-Dlog4j2.configurationFile={HERE / 'log4j2.properties'}",
    *("-cp", f"{JARS}/*"),
]
_LIGHT = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1_000,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
}


def fetch_jars() -> None:
    """Does nothing if they were fetched for this pom.xml."""
    pom, fetched_for = HERE / "pom.xml", JARS / "pom.xml"
    if fetched_for.exists() and fetched_for.read_bytes() == pom.read_bytes():
        return
    if not shutil.which("mvn"):
        raise ServerError("Maven is not installed: it fetches Kafka's jars")
    JARS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as scratch:
        draft = Path(scratch, "jars")
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        _run(["mvn", "--quiet", "--batch-mode", "--file", str(pom), goal, f"-DoutputDirectory={draft}"])
        shutil.copy(pom, draft)
        shutil.rmtree(JARS, ignore_errors=True)
        draft.rename(JARS)


def why_no_kafka() -> str | None:
    if not shutil.which("java"):
        return "Kafka needs Java 17 or later"
    return None if JARS.is_dir() else "Kafka's jars are missing: run `deploy/local/services fetch`"


def run_tool(main_class: str, *arguments: str, stdin: str = "") -> str:
    """Run one of Kafka's own tools and return its standard output."""
    return _run([*_JAVA, main_class, *arguments], stdin)


def lag_by_kafkas_tool(brokers: str, group: str) -> list[int]:
    """Each partition's, in order, for a group that has committed on all partitions of one topic."""
    printed = run_tool(CONSUMER_GROUPS_TOOL, "--bootstrap-server", brokers, "--describe", "--group", group)
    header, *rows = (
        line.split() for line in printed.splitlines() if line.startswith(("GROUP ", f"{group} "))
    )
    partition, lag = header.index("PARTITION"), header.index("LAG")
    return [int(row[lag]) for row in sorted(rows, key=lambda row: int(row[partition]))]


def _run(command: list[str], stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=4 * PATIENCE_SECONDS)
    if done.returncode:
        raise ServerError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


class Kafka(Cluster):
    """Each node is a broker and a controller. With three, topics default to three replicas, two in sync.

    Topics are not created on first use. When `secured`, clients need TLS and SASL (PLAIN or
    SCRAM-SHA-512) with `credentials`. `properties` override any broker setting.
    """

    def __init__(
        self,
        folder: Path,
        brokers: int = 1,
        secured: bool = False,
        properties: Mapping[str, object] | None = None,
        preferred_port: int | None = None,
    ) -> None:
        if reason := why_no_kafka():
            raise ServerError(reason)
        self.credentials = Credentials(folder / "credentials") if secured else None
        controllers = [f"{HOST}:{free_port()}" for _ in range(brokers)]
        common = {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(f"{n}@{address}" for n, address in enumerate(controllers)),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PEERS",
            "listener.security.protocol.map": (
                f"CLIENTS:{'SASL_SSL' if secured else 'PLAINTEXT'},PEERS:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            **_LIGHT,
            **_replication(brokers),
            **(_security(self.credentials) if self.credentials else {}),
            **(properties or {}),
        }
        self.nodes = []
        for number, controller in enumerate(controllers):
            home = folder.resolve() / f"broker-{number}"
            home.mkdir(parents=True, exist_ok=True)
            port = free_port(preferred_port)
            listeners = f"CLIENTS://{HOST}:{port},PEERS://{HOST}:{free_port()},CONTROLLER://{controller}"
            own = {"node.id": number, "listeners": listeners, "log.dirs": home / "data"}
            file = home / "server.properties"
            file.write_text("".join(f"{name}={value}\n" for name, value in (own | common).items()))
            self.nodes.append(Node([*_JAVA, "kafka.Kafka", str(file)], home, port, "Kafka Server started"))
        self._format_storage()

    @property
    def bootstrap(self) -> str:
        return ",".join(f"{HOST}:{node.port}" for node in self.nodes)

    def _format_storage(self) -> None:
        options = [f"--cluster-id={uuid.uuid4().hex[:21]}A"]
        if user := self.credentials:
            options += ["--add-scram", f"SCRAM-SHA-512=[name={user.username},password={user.password}]"]
        for node in self.nodes:
            if not (node.folder / "data" / "meta.properties").exists():
                config = f"--config={node.folder / 'server.properties'}"
                run_tool("kafka.tools.StorageTool", "format", config, *options)


def _replication(brokers: int) -> dict[str, object]:
    replicas, in_sync = min(brokers, 3), 2 if brokers >= 3 else 1
    return {
        "default.replication.factor": replicas,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "min.insync.replicas": in_sync,
        "transaction.state.log.min.isr": in_sync,
    }


def _security(user: Credentials) -> dict[str, object]:
    keystore = user.key.with_name("keystore.pem").resolve()
    keystore.write_bytes(user.key.read_bytes() + user.certificate.read_bytes())
    listener, modules = "listener.name.clients", "org.apache.kafka.common.security"
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        f"{listener}.plain.sasl.jaas.config": (
            f'{modules}.plain.PlainLoginModule required user_{user.username}="{user.password}";'
        ),
    }
