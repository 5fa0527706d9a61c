"""A handshake that waits for a round trip has not stalled. `test/bench/run distant` measures the speed."""

import pytest

from harness.crowd import BURST_HEAD_TIMEOUT, CrowdBackend
from harness.link import SERVER_ADDRESS, DelayedLink
from harness.memory import MemorySampler, memory_limit
from harness.ports import free_port


@pytest.mark.parametrize("limited", [False, True], ids=["no limit", "30Mi"])
def test_1000_callers_at_once_with_a_round_trip_of_300_ms(hookgate, crowd, own, limited):
    link, port = own(DelayedLink(crowd, "300ms")), free_port()
    network = link.server.wrapper
    proxy = hookgate.spawn(wrapper=network + (memory_limit() if limited else []), port=port,
                           listen=f"{SERVER_ADDRESS}:{port}", backend=own(CrowdBackend(crowd, network)).url,
                           head_timeout=BURST_HEAD_TIMEOUT)
    proxy.wait_log("port open")
    memory = own(MemorySampler(crowd, proxy, network))
    outcome = crowd.call(port, SERVER_ADDRESS, link.client.wrapper, calls=1000)
    failures, peak = outcome.failures, memory.peak()
    print(f"{outcome}\npeak {peak}")
    assert not failures
    assert min(outcome.seconds) > 0.9, "TCP, TLS and the call each take a round trip"
    assert not limited or peak.is_within_limit()
