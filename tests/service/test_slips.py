"""A command that is given the wrong site or file refuses, and makes nothing."""

import gzip
import os
import uuid
from dataclasses import replace

import orjson
import pytest

from core.contracts import topics
from core.engine.checkpoint import CommitMetadata
from streams.admin import repartition
from streams.admin.backup_file import read_contents
from streams.clients.commit_log import log_commits
from streams.clients.kafka import Cluster
from streams.clients.state_store import Move
from tests.service.test_backups import fill
from tests.service.traffic import notes_of

pytestmark = pytest.mark.real


@pytest.fixture
def models(tmp_path):
    """The starter models are enough."""
    return tmp_path / "models"


def serve(service):
    """Leaves what a worker of `notes` would."""
    at = fill(service, 10)
    log_commits(service.sender, topics.NOTES, dict.fromkeys(range(2), CommitMetadata.of(at)))
    service.sender.flush()
    (service.folder / "note.jsonl").write_bytes(orjson.dumps(notes_of(["zq-one"], 1)[0]))
    return at


def test_a_mistyped_prefix(make_service):
    site, typo = make_service(), make_service()
    serve(site)
    site.command("state", "backup", "state.gz")
    for command in (
        ["state", "restore", "state.gz"],
        ["state", "rebuild"],
        ["state", "recover"],
        ["state", "repartition"],
        ["send", "note.jsonl"],
        ["send", "--watch", "."],
        ["erase", "zq-one"],
        ["promote", site.first_models()[topics.NOTES]["notes"]],
    ):
        assert "--topic-prefix" in typo.command(*command, status=1)
    assert not typo.cluster.topics_starting("")
    assert not typo.store.redis.keys(f"{typo.store.prefix}*")

    site.command("send", "note.jsonl")
    assert sum(site.ends(topics.NOTES)) == 1


def test_a_promotion_that_no_worker_has_applied_is_not_a_success(service):
    serve(service)
    version = service.first_models()[topics.NOTES]["notes"]
    assert "not yet confirmed" in service.command("promote", version, "--wait", 0, status=3)
    assert service.ends(topics.NOTES) == [1, 1]


def test_diagnoses_are_not_refused_for_want_of_claims_that_are_still_in_the_log(service):
    service.send([{"type": "claim", "patient_id": "p", "claim_id": "c", "service_date": "2024-01-01"}])
    (service.folder / "diagnoses.csv").write_text("claim_id,diagnosis_code\nc,I10\n")
    assert "no worker has applied yet" in service.command("send", "diagnoses.csv", status=1)
    assert sum(service.ends(topics.CLAIMS)) == 1
    assert not list(service.folder.glob("rejects-*"))


@pytest.mark.parametrize("is_usual_name_taken", [False, True])
def test_a_shell_that_lacks_the_sites_topic_names(make_service, is_usual_name_taken):
    prefix = f"test-{uuid.uuid4().hex[:8]}."
    site = make_service(topic_prefix=prefix, topics=f"notes={prefix}ward")
    unnamed = Cluster(site.settings.model_copy(update={"topics": {}}))
    unnamed.ensure_topics([topics.DEAD_LETTERS, *[topics.NOTES] * is_usual_name_taken])
    serve(site)
    for command in (
        ["send", "note.jsonl"],
        ["erase", "zq-one"],
        ["promote", site.first_models()[topics.NOTES]["notes"]],
        ["dead-letters", "replay", "--all"],
    ):
        assert "their CHARTSTREAM_TOPICS" in site.command(*command, status=1, topics="")
    assert unnamed.ends(topics.NOTES) == [0, 0] * is_usual_name_taken
    site.command("send", "note.jsonl")
    assert sum(site.ends(topics.NOTES)) == 1
    if is_usual_name_taken:
        unnamed.admin.delete_topics([f"{prefix}notes"])[f"{prefix}notes"].result()


def test_a_backup_replaces_only_a_backup(service):
    serve(service)
    file = service.folder / "file"
    for content in (
        b"patient_id\n",
        gzip.compress(b"patient_id\n"),
        gzip.compress(b"chartstream backup 9\n"),
    ):
        file.write_bytes(content)
        assert "is kept" in service.command("state", "backup", file, status=1)
        assert file.read_bytes() == content
    os.mkfifo(service.folder / "pipe")
    assert "is kept" in service.command("state", "backup", "pipe", status=1)

    (link := service.folder / "link").symlink_to(file)
    for cut in (0, -9):
        file.write_bytes(file.read_bytes()[:cut])
        service.command("state", "backup", link)
        assert link.is_symlink()
        assert sum(read_contents(file).sizes.values()) == 10


def test_a_patient_is_not_called_unknown_while_redis_lacks_their_state(service):
    service.send(notes_of(["zq-one"], 1))
    at = serve(service)
    service.drop_state()
    service.cluster.ensure_topics([topics.CLAIMS])
    claims = replace(at, topic_id=service.cluster.topic_id(topics.CLAIMS))
    service.store.advance(topics.CLAIMS, dict.fromkeys(range(2), Move(None, claims)))
    said = service.command("erase", "zq-one", "--wait", 0.2, status=3)
    assert "Not found so far: 1" in said
    assert "Not yet confirmed in claims, notes" in said


def test_a_grow_that_is_interrupted_says_how_to_finish(service, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fill(service, 0)
    monkeypatch.setattr(repartition, "repartition", interrupt)
    monkeypatch.setattr(repartition, "require_movable", lambda *_: None)
    assert "state repartition" in service.command("topics", "grow", "notes", 3, status=1)
