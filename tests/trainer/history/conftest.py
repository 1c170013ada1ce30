import pytest

from tests.trainer.history.samples import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
