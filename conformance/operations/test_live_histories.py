"""While a random history is synced, each answer of a replica is one whole state of the source."""

import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random

import pytest

from harness import adbc, onlookers, postgres, program, raw_tables
from harness.history import History, State
from harness.observe import eventually

from .commands import LIVE, catch_up, converge, synced, verify

SEEDS = int(os.environ.get("CONFORMANCE_SYNC_SEEDS", 1))
STEPS = int(os.environ.get("CONFORMANCE_SYNC_STEPS", 25))
FIRST_SEED = {"sqlite": 10, "postgres": 21, "duckdb": 1}


@dataclass
class Recorded:
    step: str
    tables: State
    joined: raw_tables.Rows


class Timeline:
    """The source's states, and which of them an answer may show."""

    def __init__(self, history):
        self.history, self.states = history, []
        self.reached = 0
        self.rng = Random(history.seed)
        self.record("opening")

    def record(self, step):
        history = self.history
        self.states.append(Recorded(step, dict(history.current), raw_tables.joined(history.con)))

    def look_at_table(self, ask):
        table = self.rng.choice(list(self.states[-1].tables))
        return self.look(ask, table, f"SELECT * FROM {table}")

    def look_at_join(self, ask):
        return self.look(ask, None, raw_tables.SERVED_JOIN)

    def look(self, ask, table, sql):
        # From the last state that the replica is known to have had, to the step under way.
        first = self.reached
        answer = ask(sql)
        return table, answer, range(first, len(self.states) + 1)

    def judge(self, table, answer, window):
        """What kind of answer this is, and the state that it shows."""
        states = dict(list(enumerate(self.states))[window.start : window.stop])
        if isinstance(answer, str):
            code = adbc.code_of(answer)
            if table and code == "NotFound" and any(table not in s.tables for s in states.values()):
                return "table not there yet, or dropped", None
            # DuckDB erases files at once, without waiting for those who still read an older state.
            erased = any(state.step == "clean_up" for state in list(states.values())[1:])
            if table and code == "DataLoss" and erased:
                return "file erased by a cleanup", None
            pytest.fail(f"{table or 'the join'} failed in {window}: {answer}")
        if table is None:
            rows = raw_tables.rows_of(answer)
            found = [at for at, state in states.items() if state.joined == rows]
            assert found, f"the join shows none of the states in {window}: {rows}"
            return "join", found[0]
        held = {at: state.tables[table] for at, state in states.items() if table in state.tables}
        differences = {}
        for at, contents in held.items():
            differences[at] = contents.differences(answer)
            if not differences[at]:
                return "table", at
        pytest.fail(f"{table} shows none of the states in {window}: {differences}")


@pytest.mark.parametrize("number", range(SEEDS))
@pytest.mark.parametrize("kind", FIRST_SEED)
def test_every_answer_is_a_whole_state(kind, number, tmp_path):
    seed, catalog = FIRST_SEED[kind] + 100 * number, tmp_path / "catalog"
    with ExitStack() as stack:
        if kind == "postgres":
            source = f"postgres:{stack.enter_context(postgres.running())}"
        else:
            source = f"sqlite:{tmp_path}/lake.sqlite" if kind == "sqlite" else f"{tmp_path}/l.db"
        history = History(seed, source, tmp_path)
        stack.callback(history.close)
        stack.callback(lambda: (tmp_path / "history.sql").write_text(history.script()))
        timeline, rng = Timeline(history), Random(seed)

        def import_again():
            history.detach()
            program.run("import", source, catalog)
            history.attach()

        if kind == "duckdb":
            import_again()
        else:
            writer = stack.enter_context(program.serve(catalog, "--follow", source, *LIVE))
        replica = stack.enter_context(program.serve(catalog, *LIVE))
        looks = timeline.look_at_table, timeline.look_at_join
        with onlookers.looking(replica, *looks) as seen:
            for _ in range(STEPS):
                timeline.record(history.step())
                # Otherwise the next sync may span several commits.
                if rng.random() < 0.7:
                    if kind == "duckdb":
                        import_again()
                    catch_up(replica, history.con)
                    timeline.reached = len(timeline.states) - 1
                    enough = len(seen) + 3
                    eventually(lambda enough=enough: len(seen) >= enough, "more answers")
            if kind == "duckdb":
                import_again()
            converge(replica, raw_tables.of_source(history.con))
        for table, contents in history.current.items():
            assert contents.differences(replica.query(f"SELECT * FROM {table}")) == ""
        paths = Counter(() if kind == "duckdb" else (line["path"] for line in synced(writer)))

    verdicts = [timeline.judge(*look) for look in seen]
    answers = Counter(verdict for verdict, _ in verdicts)
    shown = {state for _, state in verdicts if state is not None}
    print(f"\n{kind}, seed {seed}: {STEPS} steps, syncs {dict(paths)},", end=" ")
    print(f"answers {dict(answers)} showing {len(shown)} states")
    assert answers["table"] and answers["join"] and len(shown) > STEPS // 4
    assert verify(catalog)["errors"] == 0
