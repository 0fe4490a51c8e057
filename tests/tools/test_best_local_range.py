import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import LaunchError, TypingError

CAPTURED = np.zeros(64)


@sy.kernel
def double(item, a, tile):
    i, me = item.get_global_linear_id(), item.get_local_linear_id()
    tile[me] = a[i]
    a[i] += tile[me]


def tile(size):
    return kapi.LocalAccessor(size, np.float64)


def test_no_array_is_changed_and_nothing_is_printed(device, capsys):
    @sy.kernel
    def scribble(item, pair, alias):
        i = item.get_global_id(0)
        assert pair[0][i] == 1, "each trial starts from the user's values"
        pair[0][i] = 2
        assert alias[63 - i] == 2, "the copies overlap as the arrays do"
        pair[1][i] = 3
        CAPTURED[i] = 4
        print(i)

    name = {"sycl": "sycl:cpu", "simulator": "native_cpu"}.get(device.name, device.name)
    host, remote = np.ones(128), sy.zeros(64, device=name)
    arguments = (host[::2], remote), host[::2][::-1]
    assert tuple(scribble.best_local_range(64, *arguments, candidates=[16], device=name)) == (16,)
    assert (host == 1).all() and not sy.asnumpy(remote).any() and not CAPTURED.any()
    assert capsys.readouterr().out == ""
    assert scribble.cache_info().misses == 0


def test_the_winner_launches_and_is_remembered():
    a = np.ones(60)
    local = double.best_local_range((6, 10), a, tile(60))
    double[sy.NdRange((6, 10), local)](a, tile(60))
    assert (a == 2).all()

    def searches(*arguments):
        with sy.profile() as p:
            double.best_local_range(sy.Range(6, 10), *arguments)
        return bool(p.rows)

    assert not searches(np.zeros(60), tile(60))
    assert searches(a, tile(59))
    double.cache_clear()
    assert searches(a, tile(60))


def test_the_candidate_with_the_least_work_wins():
    @sy.kernel
    def uneven(item, a):
        i = item.get_global_id(0)
        for _ in range(0 if item.get_local_range(0) == 8 else 1_000_000):
            a[i] = a[i] * 0.5 + 1

    assert tuple(uneven.best_local_range(16, np.zeros(16), candidates=[4, 8, 16])) == (8,)


def test_candidates_that_are_refused_or_fault_are_passed_over():
    assert tuple(double.best_local_range(64, np.ones(64), tile(8), candidates=[7, 0, 16, 8])) == (8,)
    with pytest.raises(IndexError):
        double.best_local_range(64, np.ones(64), tile(8), candidates=[16, 7])


@pytest.mark.parametrize(
    ("global_range", "array", "candidates", "error", "message"),
    [
        (sy.NdRange((8,), (8,)), np.ones(8), None, TypeError, "not an NdRange"),
        (8, np.ones(8), [], LaunchError, "no candidates"),
        (8, np.ones(8), [(2, 2)], LaunchError, "different ranks"),
        (8, np.ones(8), [3], LaunchError, "does not divide"),
        (8, np.broadcast_to(1.0, 8), None, LaunchError, "read-only"),
        (8, 1.0, None, TypingError, "double"),
    ],
)
def test_a_bad_request_is_refused(global_range, array, candidates, error, message):
    with pytest.raises(error, match=message):
        double.best_local_range(global_range, array, tile(8), candidates=candidates)
