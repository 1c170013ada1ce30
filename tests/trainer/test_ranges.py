import pytest

from tests.support.updates import ampcast


@pytest.mark.parametrize(
    "words", ["train --effort", "inspect --voltage-kv", "inspect --power-factor", "demo --effort", "demo --rating-a"]
)
def test_nan_is_in_no_range(words):
    result = ampcast(*words.split(), "nan")
    assert result.exit_code == 2 and "nan is not a number" in result.output
