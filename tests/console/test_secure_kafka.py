"""SASL over TLS, and ACLs, against real Kafka."""

import json
import re
import subprocess
from contextlib import ExitStack, closing
from itertools import product

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from benchmarks.deployment import Deployment, running_kafka
from benchmarks.programs import ROOT, free_port, require, wait_for
from ranwatch.producers.trace.writer import TraceWriter
from tests.console.samples import fetch
from tests.examples.sleeping_cells import example

pytestmark = pytest.mark.long

PASSWORD = "correct-horse"
COMMANDS = ("worker", "publish", "record", "alerts", "incidents", "ack", "dismiss", "maintenance", "console")


def certificate(folder, name):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = (
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=IP:127.0.0.1"
    )
    files = ["-subj", f"/CN={name}", "-out", cert, "-keyout", key]
    subprocess.run([require("openssl"), *request.split(), *files], check=True, capture_output=True)
    return cert, key


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    cert, key = certificate(folder, "broker")
    (folder / "store.pem").write_text(key.read_text() + cert.read_text())
    listeners = f"SECURE://127.0.0.1:{{port}},BROKERS://127.0.0.1:{free_port()}"
    modules = "org.apache.kafka.common.security"
    users = " ".join(f'user_{user}="{PASSWORD}"' for user in ("noc", *COMMANDS))
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:noc;User:ANONYMOUS",
        "listeners": f"{listeners},CONTROLLER://{{controller}}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": "SECURE:SASL_SSL,BROKERS:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "BROKERS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        "listener.name.secure.plain.sasl.jaas.config": (
            f"{modules}.plain.PlainLoginModule required {users};"
        ),
    }
    with running_kafka(folder, properties) as broker:
        broker.folder = folder
        yield broker


def deployed(secure, folder, **settings):
    security = {
        "kafka.security_protocol": "SASL_SSL",
        "kafka.ca_file": secure.folder / "broker.pem",
        "kafka.username": "noc",
    }
    return Deployment(secure.address, folder, **security | settings)


def test_every_command_works_and_none_shows_the_password(secure, tmp_path):
    simulation, secret = example(), tmp_path / "password"
    secret.write_text(f"{PASSWORD}\n")
    with TraceWriter(tmp_path / "trace") as writer:
        for batch in simulation.batches:
            writer.append("mdt", batch["mdt"])
    with deployed(secure, tmp_path, **{"kafka.password_file": secret}) as deployment:
        port = free_port()
        with closing(deployment.broker.admin()) as admin:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion("noc", "SCRAM-SHA-512", PASSWORD)]
            )
        worker = deployment.start_worker("--set", "kafka.sasl_mechanism=SCRAM-SHA-512")
        deployment.start("console", "--port", port)
        deployment.run("publish", tmp_path / "trace")
        wait_for(lambda: '"kind":"outage"' in fetch(f"http://127.0.0.1:{port}/changes")[1], "the alert")
        recorded = deployment.run("record", "--out", tmp_path / "recorded", "--no-follow")
        assert list((tmp_path / "recorded").glob("mdt*"))
        del deployment.assignments["kafka.password_file"]
        printed = deployment.run("alerts", env={"RANWATCH_KAFKA__PASSWORD": PASSWORD})
        assert json.loads(printed.stdout.splitlines()[0])["kind"] == "outage"
        shown = [
            worker.get("/metrics"),
            printed.stderr,
            recorded.stderr,
            *(log.read_text() for log in tmp_path.glob("*.log")),
        ]
    assert not any(PASSWORD in text for text in shown)


def documented_acls(prefix):
    """The table in the manual, with a user for each command."""
    section = (ROOT / "docs" / "deployment.md").read_text().partition("## ACLs")[2].partition("\n## ")[0]
    for row in re.findall(r"^\| (`.*) \|$", section, re.MULTILINE):
        commands, operations, topics = (re.findall(r"`(.+?)`", cell) for cell in row.split(" | "))
        patterns = [
            ResourcePattern(ResourceType.TOPIC, f"{prefix}.", ACLResourcePatternType.PREFIXED)
            if topic == "*"
            else ResourcePattern(ResourceType.TOPIC, f"{prefix}.{topic}")
            for topic in topics
        ] or [ResourcePattern(ResourceType.GROUP, prefix)]
        for command, operation, pattern in product(commands, operations, patterns):
            allowed = ACLOperation[re.sub(r"\B(?=[A-Z])", "_", operation).upper()]
            yield ACL(f"User:{command}", "*", allowed, ACLPermissionType.ALLOW, pattern)


def test_each_command_works_with_exactly_the_documented_acls(secure, tmp_path):
    simulation, secret = example(), tmp_path / "password"
    secret.write_text(PASSWORD)
    with TraceWriter(tmp_path / "trace") as writer:
        writer.append("cells", simulation.cells)
        for batch in simulation.batches:
            writer.append("mdt", batch["mdt"])
    with deployed(secure, tmp_path, **{"kafka.password_file": secret, "kafka.partitions": 1}) as deployment:
        with closing(deployment.broker.admin()) as admin:
            assert not admin.create_acls(list(documented_acls(deployment.settings.kafka.prefix)))["failed"]

        def as_user(name):
            settings = deployment.assignments | {"kafka.username": name}
            return deployment.enter_context(Deployment(secure.address, tmp_path, **settings))

        def run(command, *arguments, status=0):
            return as_user(command).run(command, *arguments, status=status)

        worker, port = as_user("worker").start_worker().wait_until_ready(), free_port()
        _, console_log = as_user("console").start("console", "--port", port)
        run("publish", tmp_path / "trace")
        (incident,) = wait_for(deployment.incidents, "the incident")
        assert incident in run("alerts").stdout and incident in run("incidents").stdout
        run("ack", incident)
        run("dismiss", incident)
        wait_for(lambda: deployment.incidents()[incident]["state"] == "dismissed", "the dismissal")
        run("maintenance", "--region", "default", "--for", "2h")
        run("record", "--out", tmp_path / "recorded", "--no-follow")
        assert list((tmp_path / "recorded").glob("mdt*"))
        wait_for(lambda: incident in fetch(f"http://127.0.0.1:{port}/changes")[1], "the page")
        worker.stop()
        assert "authoriz" not in (worker.log.read_text() + console_log.read_text()).lower()

        # Without the right to mend the topics, a command says what to do.
        deployment.raise_partitions(5, "sinr")
        assert "Raise each to 5" in run("publish", tmp_path / "trace", status=2).stderr


def test_each_mistake_gives_one_clear_line(secure, tmp_path):
    stranger, _ = certificate(tmp_path, "stranger")
    cases = [
        (["worker", "--port", 0], {}, "password"),
        (["console", "--port", 0], {}, "password"),
        (["alerts"], {"kafka.ca_file": stranger}, "its certificate is not trusted"),
        (["alerts"], {"kafka.sasl_mechanism": "SCRAM-SHA-256"}, "kafka.sasl_mechanism"),
        (["alerts"], {"kafka.security_protocol": "PLAINTEXT"}, "kafka.security_protocol"),
    ]
    with ExitStack() as stack:
        # Side by side, since each keeps trying for some seconds.
        started = [
            stack.enter_context(deployed(secure, tmp_path, **settings)).start(
                *command, env={"RANWATCH_KAFKA__PASSWORD": "wrong-horse"}
            )
            for command, settings, _ in cases
        ]
        for (process, log), (_, _, cause) in zip(started, cases, strict=True):
            assert process.wait(120) == 2
            (line,) = log.read_text().splitlines()
            assert secure.address in line and cause in line and "horse" not in line
