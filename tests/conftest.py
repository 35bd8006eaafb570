import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def data():
    """The folder of public data sets, which is not part of the repository."""
    folder = os.environ.get("CVX_ADAGRAD_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set CVX_ADAGRAD_DATA to the folder of public data sets")
    return Path(folder)
