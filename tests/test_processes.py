import multiprocessing
import os
from types import SimpleNamespace

import pytest

from wafer_jax.processes import map_in_processes


def test_map_in_processes_keeps_the_order_and_raises_a_task_error():
    tasks = [(number, 7) for number in range(200)]
    assert list(map_in_processes(divmod, tasks, parallel=True)) == [divmod(*task) for task in tasks]
    with pytest.raises(ZeroDivisionError):
        list(map_in_processes(divmod, [(1, 1), (1, 0)], parallel=True))


def test_map_in_processes_uses_workers_except_in_a_daemon_process(monkeypatch):
    assert os.getpid() not in map_in_processes(os.getpid, [()], parallel=True)
    monkeypatch.setattr(multiprocessing, "current_process", lambda: SimpleNamespace(daemon=True))
    assert list(map_in_processes(os.getpid, [()], parallel=True)) == [os.getpid()]
