import pytest

from tests.transcription.browser import chromium, firefox


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as tab:
        yield tab
