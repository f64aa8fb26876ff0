import os
import signal
import warnings

import joblib
import numpy as np
import pytest
import xarray as xr
from threadpoolctl import threadpool_info

import pmbandit as pb
from pmbandit.samplers.settings import WarmUp
from tests.evaluation.helpers import FEATURES, UNIFORM, Spy, arms, run
from tests.models import beta_arms, linear


class Fragile(Spy):
    """Raises in round 3 of the trials whose first arm is good."""

    def __init__(self, setting, rng):
        super().__init__()
        self(setting, rng)

    def choose(self, actions, context):
        if len(self.shown) == 3 and self.setting.truth["p"][0] > 0.5:
            raise ZeroDivisionError("planted")
        return super().choose(actions, context)


def test_a_failed_trial_is_reported_and_can_be_repeated():
    with pytest.warns(pb.SimulationWarning, match=r"random_seed=1, trials=\[\d+\].*planted"):
        result = arms(trials=10, policies={"fragile": Fragile, **UNIFORM})
    has_failed = (result["truth_p"].isel(variant=0) > 0.5).values
    fragile = result.sel(policy="fragile")
    assert 0 < has_failed.sum() < 10
    np.testing.assert_array_equal(fragile["regret"].isnull().all("round"), has_failed)
    np.testing.assert_array_equal(["round 3" in e for e in fragile["error"].values], has_failed)
    assert result["regret"].sel(policy="uniform").notnull().all()
    assert list(pb.summarize(result)["failed"]) == [has_failed.sum(), 0]
    with pytest.raises(ZeroDivisionError, match="round 3 of policy 'fragile'"):
        arms(trials=[has_failed.argmax()], policies={"fragile": Fragile})


def interrupting(after):
    started = []

    def policy(setting, rng):
        started.append(True)
        if len(started) > after:
            signal.raise_signal(signal.SIGINT)
        return Spy()(setting, rng)

    return {"uniform": policy}


def test_ctrl_c_keeps_the_finished_trials():
    with pytest.warns(pb.SimulationWarning, match="3 of 10 trials"):
        result = arms(trials=10, policies=interrupting(3))
    xr.testing.assert_identical(result["regret"], arms(trials=3, policies=UNIFORM)["regret"])
    with pytest.raises(KeyboardInterrupt):
        arms(trials=10, policies=interrupting(0))


def test_doubtful_draws_are_counted_and_warned_of_once(monkeypatch):
    monkeypatch.setattr("pmbandit.samplers.warmup.WARM_UP", WarmUp(run_length=0))
    monkeypatch.setattr("pmbandit.samplers.diagnostics.mixing.Mixing.needed", lambda self: 1e6)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = run(linear(), FEATURES, sampler=pb.NUTS(max_treedepth=1), trials=2, horizon=5)
    total = result["doubtful_draws"].sum().item()
    (warning,) = caught
    assert warning.category is pb.SamplerWarning
    assert str(warning.message).startswith(f"{total} draws") and total > 0


def test_the_progress_bar_goes_to_standard_error_only_when_asked(capsys):
    arms(trials=2, policies=UNIFORM)
    assert capsys.readouterr() == ("", "")
    arms(trials=2, policies=UNIFORM, progressbar=True)
    out, err = capsys.readouterr()
    assert not out and "2/2" in err


def comparison(cores):
    def machine(rng, history):
        return {"pid": os.getpid(), "threads": max(p["num_threads"] for p in threadpool_info())}

    result = run(
        linear(),
        pb.per_trial(lambda rng: rng.normal(size=(20, 10))),
        contexts=machine,
        policies={"nuts": "nuts", "ucb": pb.policies.TunedUCB(beta=2)},
        feedback=pb.Feedback(withhold=0.2),
        trials=6,
        cores=cores,
    )
    assert (result["context_threads"] == 1).all()
    return result.drop_vars(["seconds", "context_pid"]), set(np.unique(result["context_pid"]))


@pytest.mark.slow
def test_two_cores_give_the_results_of_one():
    (alone, _), (shared, processes) = comparison(1), comparison(2)
    xr.testing.assert_identical(alone, shared)
    assert os.getpid() not in processes


@pytest.mark.slow
def test_ctrl_c_keeps_the_trials_that_workers_finished(monkeypatch):
    from rich.progress import Progress

    # The bar advances in this process as each trial arrives, which times the signal.
    monkeypatch.setattr(Progress, "advance", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.warns(pb.SimulationWarning, match="1 of 1000 trials"):
        result = run(linear(), FEATURES, progressbar=True, trials=1000, cores=2)
    again = run(linear(), FEATURES, trials=result["trial"].values)
    xr.testing.assert_identical(result["regret"], again["regret"])


@pytest.mark.slow
def test_a_dask_cluster_gives_the_results_of_one_core():
    distributed = pytest.importorskip("distributed")
    alone, _ = comparison(1)
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        shared, processes = comparison(None)
        assert processes <= set(client.run(os.getpid).values())
    xr.testing.assert_identical(alone, shared)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_backend_that_cannot_stream_its_results_gives_the_same_ones():
    options = {"horizon": 5, "trials": 2, "random_seed": 1, "progressbar": False}
    alone = pb.simulate(beta_arms(), [*"ABC"], cores=1, **options)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert pb.simulate(beta_arms(), [*"ABC"], **options)["regret"].equals(alone["regret"])


def test_the_memory_guard_heeds_a_containers_limit(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n"), (tmp_path / "some").write_text("1000\n")
    paths = [tmp_path / name for name in ("absent", "none", "some")]
    monkeypatch.setattr("pmbandit.evaluation.simulation.dataset._LIMITS", paths)
    with pytest.raises(pb.DataError, match="free memory"):
        pb.simulate(beta_arms(), [*"ABC"], horizon=5)
