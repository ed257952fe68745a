import pytest

from cyscan.catalogs.cicy_lists import read_cicy_list
from cyscan.quotients.action_files import read_listed_actions


@pytest.fixture(scope="session")
def reference_data(shared):
    return shared / "data"


@pytest.fixture(scope="session")
def braun(reference_data):
    return list(read_listed_actions(reference_data / "quotients" / "cicyquotients_excerpt.m"))


@pytest.fixture(scope="session")
def cicys(reference_data):
    records = read_cicy_list(reference_data / "cicy" / "cicylist.txt.gz")
    return {record.number: record.configuration for record in records if not record.product}
