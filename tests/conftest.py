from pathlib import Path

import pytest
from hypothesis import settings

from estimator_trainer.storage import cache_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def feature_cache(tmp_path_factory):
    """Keeps the tests out of the user's own cache, but for old programs' libraries, which are
    installed only once.
    """
    cache, libraries = tmp_path_factory.mktemp("cache"), cache_folder().absolute() / "libraries"
    libraries.mkdir(parents=True, exist_ok=True)
    (cache / "libraries").symlink_to(libraries)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESTIMATOR_TRAINER_CACHE", str(cache))
        yield
