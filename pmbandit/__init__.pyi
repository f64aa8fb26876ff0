from . import (
    approximate as approximate,
    optimizers as optimizers,
    plots as plots,
    policies as policies,
    priors as priors,
    rules as rules,
    theory as theory,
)
from .actions import (
    Box as Box,
    Ellipsoid as Ellipsoid,
    Finite as Finite,
    Paths as Paths,
    Polytope as Polytope,
    Product as Product,
    Rankings as Rankings,
    Simplex as Simplex,
    TopK as TopK,
)
from .bandit import Bandit as Bandit
from .decision import Decision as Decision
from .errors import (
    ConstraintError as ConstraintError,
    ConstraintWarning as ConstraintWarning,
    DataError as DataError,
    DataWarning as DataWarning,
    ModelError as ModelError,
    ModelWarning as ModelWarning,
    PMBanditError as PMBanditError,
    ReplayWarning as ReplayWarning,
    SamplerError as SamplerError,
    SamplerWarning as SamplerWarning,
    SimulationWarning as SimulationWarning,
    StorageError as StorageError,
)
from .evaluation.calibrate import calibrate as calibrate
from .evaluation.environments.instances import hard_environment as hard_environment
from .evaluation.environments.labeled import LabeledTable as LabeledTable
from .evaluation.environments.sources import per_trial as per_trial
from .evaluation.fixed import evaluate as evaluate
from .evaluation.past_rounds import regret as regret
from .evaluation.plan import Plan as Plan, plan as plan
from .evaluation.replay import replay as replay
from .evaluation.simulation.feedback import Feedback as Feedback
from .evaluation.simulation.simulate import simulate as simulate
from .evaluation.simulation.summary import summarize as summarize
from .evaluation.tabulate import tabulate_prior as tabulate_prior
from .evaluation.verdict import Calibration as Calibration
from .game.game import Game as Game, play as play
from .log.deadline import Deadline as Deadline
from .log.stores.address import copy_log as copy_log
from .model.adopt.columns import with_columns as with_columns
from .model.adopt.numbers import with_numbers as with_numbers
from .plots import plot_regret as plot_regret
from .reports.check.findings import Check as Check
from .reports.summaries import Recommendation as Recommendation
from .reports.verdict.judge import Verdict as Verdict
from .rows.labels import labels as labels
from .rules.safety.caution import Caution as Caution
from .rules.safety.constraints import Constraint as Constraint
from .samplers.nuts import NUTS as NUTS
from .samplers.refit import Refit as Refit
from .samplers.smc import SMC as SMC
from .step import thompson_step as thompson_step
