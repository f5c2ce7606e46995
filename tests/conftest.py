import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("CYTOPLATFORM_REFERENCE_DATA")
    if not folder:
        pytest.skip("CYTOPLATFORM_REFERENCE_DATA does not name the folder of real data")
    return Path(folder).resolve()
