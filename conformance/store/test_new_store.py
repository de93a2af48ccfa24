"""Where a writer may make or open a catalog: in an empty place, on a store that can fence."""

import pytest

from harness import program

from .history import SERVED

CATALOG = "s3://lake/catalog"


def has_newest(history, catalog, env=None):
    printed = program.run("sql", catalog, SERVED[-1], "--format", "csv", env=env).stdout
    return [(int(n),) for n in printed.split()[1:]] == history.states[-1][-1]


@pytest.fixture(scope="module")
def backup(history, tmp_path_factory):
    file = tmp_path_factory.mktemp("backup") / "backup"
    program.run("backup", history.late, file)
    return file


@pytest.mark.parametrize("writer", ["first import", "later import", "restore"])
def test_a_writer_refuses_a_store_that_ignores_conditional_puts(writer, history, backup, mock):
    mock.honours_conditions = False
    if writer == "later import":
        mock.upload(history.early, "lake/catalog")
    before = mock.objects.copy()
    command = ("restore", backup) if writer == "restore" else ("import", history.source)
    done = program.run(*command, CATALOG, env=mock.environment(), check=False)
    assert done.returncode == 1 and "conditional" in done.stderr, done
    assert mock.objects == before


def test_so_does_a_follower_that_has_nothing_to_copy(history, mock):
    mock.honours_conditions = False
    mock.upload(history.late, "lake/catalog")
    before = mock.objects.copy()
    with (
        pytest.raises(RuntimeError, match=r"(?s)did not start.*conditional"),
        program.serve(CATALOG, "--follow", history.source, env=mock.environment()),
    ):
        pass
    assert mock.objects == before


def test_a_reader_needs_no_conditional_puts_and_writes_nothing(history, mock):
    mock.honours_conditions = False
    mock.upload(history.late, "lake/catalog")
    assert has_newest(history, CATALOG, mock.environment())
    assert {request.method for request in mock.requests} <= {"GET", "HEAD"}


def test_a_folder_made_in_a_console_counts_as_empty(history, mock):
    mock.objects["lake/catalog/"] = b""
    program.run("import", history.source, CATALOG, env=mock.environment())
    assert has_newest(history, CATALOG, mock.environment())
    assert "lake/catalog/" in mock.objects


@pytest.mark.parametrize("command", ["import", "restore"])
def test_what_systems_leave_in_a_new_directory_does_not_count(command, history, backup, tmp_path):
    (tmp_path / "lost+found").mkdir()
    names = ["lost+found/recovered", ".DS_Store", ".keep", ".gitkeep"]
    for name in names:
        (tmp_path / name).write_text(name)
    program.run(command, history.source if command == "import" else backup, tmp_path)
    assert has_newest(history, tmp_path)
    assert [(tmp_path / name).read_text() for name in names] == names


@pytest.mark.parametrize("name", ["notes.txt", ".profile", "photos/.keep.jpg"])
def test_any_other_object_is_somebody_elses(name, history, mock):
    mock.objects = {"lake/catalog/": b"", "lake/catalog/.keep": b"", f"lake/catalog/{name}": b"x"}
    before = mock.objects.copy()
    done = program.run("import", history.source, CATALOG, env=mock.environment(), check=False)
    assert done.returncode == 1 and "not empty" in done.stderr
    assert mock.objects == before


def test_so_is_any_other_file(history, tmp_path):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / "notes.txt").touch()
    done = program.run("import", history.source, tmp_path, check=False)
    assert done.returncode == 1 and "not empty" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"lost+found", "notes.txt"}
