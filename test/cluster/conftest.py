"""Fixtures for the tests that have many callers."""

import pytest

from harness.crowd import Crowd


@pytest.fixture(scope="session")
def crowd(tmp_path_factory, ca):
    return Crowd(tmp_path_factory.mktemp("crowd"), ca)
