"""A server has the newest state, or else its freshness fails and its log says why."""

import json
import re
import shutil
import time
from collections import Counter

import pytest

from harness import program
from harness.observe import eventually

from . import replica
from .damage import KINDS, Damage
from .history import files

# The last file leaves a trace if it is emptied, but none if it is removed: see test_damage.py.
LOSSES = [*((kind, 1) for kind in KINDS), ("emptied", -1)]
each_loss = pytest.mark.parametrize(
    ("kind", "at"), LOSSES, ids=[f"{'last' if at < 0 else 'middle'}-{kind}" for kind, at in LOSSES]
)


def contents(store):
    return {name: (store / name).read_bytes() for name in files(store)}


def recovers(server, history):
    newest = history.states[-1]
    eventually(lambda: replica.answers(server) == newest, "the newest state", patience=60)
    eventually(lambda: replica.is_fresh(server), "freshness", patience=60)


def test_a_replica_paused_across_a_collection_catches_up(history, tmp_path):
    collected = [Damage("removed", name) for name in history.collectable()]
    with replica.overtaken(history, tmp_path / "store", collected) as (server, since):
        replica.settle(server, history.states, since)
        recovers(server, history)


def test_so_does_a_replica_of_a_bucket(history, mock):
    mock.upload(history.early, "lake/catalog")
    with replica.serve("s3://lake/catalog", mock.environment()) as server:
        with replica.paused(server):
            mock.upload(history.late, "lake/catalog")
            for name in history.collectable():
                del mock.objects[f"lake/catalog/{name}"]
            # In a bucket, the collector also records the id of the last manifest that it deleted.
            last = files(history.late, "manifest")[-2].removeprefix("manifest/").partition(".")[0]
            mock.objects["lake/catalog/gc/manifest.boundary"] = last.lstrip("0").encode()
        recovers(server, history)


def test_a_collected_store_is_sound(history, tmp_path):
    store = shutil.copytree(history.late, tmp_path / "store")
    for name in history.collectable():
        (store / name).unlink()
    assert replica.start_on(store, history.states).kind == "newest"
    program.run("verify", store)


def test_a_writer_that_died_before_its_first_commit_leaves_a_sound_store(history, tmp_path):
    """Its empty log file, the fence, is the last one, and must not be taken for an emptied one."""
    store = shutil.copytree(history.late, tmp_path / "store")
    for name in files(store, "wal"):
        if name > history.flushed and (store / name).stat().st_size:
            (store / name).unlink()
    fence = history.late / files(store, "wal")[-1]
    assert fence > history.late / history.flushed
    # Only a manifest written after the fence can know of the commits that are taken away here.
    for name in files(store, "manifest"):
        if (history.late / name).stat().st_mtime_ns > fence.stat().st_mtime_ns:
            (store / name).unlink()
    states = history.states[: -len(history.logged)]
    assert replica.start_on(store, states).kind == "newest"
    program.run("verify", store)


def test_a_restored_catalog_is_sound_though_its_generations_jump(history, tmp_path):
    program.run("backup", history.late, tmp_path / "backup")
    program.run("restore", tmp_path / "backup", tmp_path / "store")
    assert replica.start_on(tmp_path / "store", history.states).kind == "newest"
    program.run("verify", tmp_path / "store")


@each_loss
def test_a_replica_that_meets_a_lost_commit_says_so(kind, at, history, tmp_path):
    store, damage = tmp_path / "store", Damage(kind, history.logged[at])
    with replica.overtaken(history, store, [damage]) as (server, since):
        assert replica.settle(server, history.states, since).kind == "stale"
        cause = re.compile(r"\blog\b|\bcommit|\bwal\b", re.IGNORECASE)
        eventually(lambda: cause.search(replica.complaints(server.log())), "the cause", patience=60)
        # An emptied file has been passed over, so only a new server would read it again.
        if kind != "emptied":
            shutil.copy(history.late / damage.name, tmp_path / "whole")
            (tmp_path / "whole").replace(store / damage.name)
            recovers(server, history)


@each_loss
def test_no_command_passes_over_a_lost_commit(kind, at, history, tmp_path):
    store = shutil.copytree(history.late, tmp_path / "store")
    Damage(kind, history.logged[at]).apply(store)
    before = contents(store)

    assert replica.start_on(store, history.states).kind in ("stopped", "stale")
    verified = program.run("verify", store, "--format", "json", check=False)
    assert (verified.returncode, json.loads(verified.stdout)["sound"]) == (1, False)
    assert program.run("backup", store, tmp_path / "backup", check=False).returncode == 1
    assert not (tmp_path / "backup").exists()
    # A writer would put its fence in the hole, or flush the commits around it, for good.
    assert program.run("import", history.source, store, check=False).returncode == 1
    assert contents(store) == before


@pytest.mark.parametrize("stage", ["early", "late"])
def test_an_idle_replica_makes_two_requests_a_poll(stage, history, mock):
    """The early store's log ends in a fence, and the late one's in a commit."""
    poll = 0.05
    mock.upload(getattr(history, stage), "lake/catalog")
    with program.serve("s3://lake/catalog", "--poll", "50ms", env=mock.environment()):

        def wait_for(count):
            start = len(mock.requests)
            eventually(lambda: len(mock.requests) >= start + count, "more polls")
            return mock.requests[start:]

        # These include what is left of its start.
        wait_for(12)
        began = time.monotonic()
        requests = wait_for(24)
        elapsed = time.monotonic() - began

    kinds = Counter((request.method, request.target) for request in requests)
    assert sum(count > 1 for count in kinds.values()) <= 2, kinds
    # A busy machine polls less often, never more; the margin is for polls at either end.
    assert len(requests) <= 2 * (elapsed / poll + 4), kinds
