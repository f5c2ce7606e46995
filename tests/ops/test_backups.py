import tarfile
from unittest.mock import Mock

from django.core.management import call_command

from apps.files import services


def test_a_backup_stands_if_the_sweep_after_it_fails(transactional_db, tmp_path, monkeypatch):
    deleting = Mock(side_effect=OSError("The storage does not answer."))
    monkeypatch.setattr(services, "_delete_some", deleting)
    call_command("backup", tmp_path / "backup.tar")
    assert deleting.called
    with tarfile.open(tmp_path / "backup.tar") as archive:
        assert archive.getnames() == ["database.dump", "manifest.json"]
