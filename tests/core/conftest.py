import pytest

from tests.support.contract import APIS


@pytest.fixture(params=APIS)
def api(request):
    return request.param
