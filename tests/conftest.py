import signal
from fnmatch import fnmatch

import pytest

# The slow tests that CI has no time for, with a pattern for each case that it leaves out.
LONG = {
    "test_the_default_sampler_is_calibrated": ["spike_and_slab", "horseshoe", "hier*", "bump"],
    "test_a_gradient_that_is_often_not_finite_is_right_or_flagged": ["*"],
    "test_the_neck_of_a_funnel_of_200_arms": ["*"],
    "test_killed_writers_lose_and_duplicate_nothing_in_a_file": ["200", "1000"],
    "test_killed_writers_and_servers_lose_and_duplicate_nothing": ["200", "1000"],
    "test_any_sequence_of_calls_agrees_with_the_plain_model": ["sqlite-60", "postgres-60"],
    "test_an_example_runs": [
        "benchmarks/*",
        "approximate_inference.py",
        "email_campaign.py",
        "interval_*",
        "lab_batches.py",
        "delayed_sales.py",
    ],
    "test_four_processes_share_a_file": ["True"],
    "test_with_priors_draws_match_pymcs_fit_and_conditional": ["*"],
    "test_with_priors_calibration_passes": ["*"],
    "test_103_with_a_fixed_kernel_draws_match_the_closed_form": ["*"],
    "test_rules_learn_in_a_simulation_and_calibration_passes": ["*"],
    "test_twelve_such_switches": ["*"],
    "test_the_first_draw_after_a_shock": ["smc-*"],
    "test_a_level_that_no_particle_holds_is_still_drawn": ["*"],
    "test_generated_models_are_right_and_seldom_flagged": ["slower"],
    "test_draws_match_the_reference": ["gp_pois_regr-*", "low_dim_gauss_mix-*"],
    "test_draws_match_pymcs_after_many_rounds": ["dirichlet", "zero_sum"],
    "test_draws_agree_with_bambis_fit": ["*"],
    "test_so_is_a_non_centred_hierarchy_with_200_000_views_an_arm": ["*"],
    "test_a_switch_on_a_coefficient_that_the_rows_pin_down": ["row by row"],
    "test_11_a_wide_arm_competes_with_narrow_ones": ["refit"],
    "test_06_a_new_arm_is_explored_and_withdrawal_relabels_nothing": ["refit"],
    "test_a_model_with_more_columns_and_numbers_than_a_call_can_gather": ["*"],
    "test_round_off_far_out_in_a_prior_is_not_taken_for_a_mode": ["*"],
    "test_a_model_plays_with_default_settings": ["*"],
    "test_draws_agree_with_a_long_run_on_the_original": ["[!l]*"],
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        name, _, case = item.name.removesuffix("]").partition("[")
        is_listed = any(fnmatch(case, pattern) for pattern in LONG.get(name, ()))
        if is_listed and item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.long)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell starts background jobs with SIGINT ignored, and some tests raise it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def override(monkeypatch):
    """Change fields of one of the sampler's settings, for the length of a test."""

    def change(settings, **fields):
        for name, value in fields.items():
            assert name in vars(settings)
            monkeypatch.setitem(vars(settings), name, value)

    return change
