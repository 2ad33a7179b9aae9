"""The table of likelihoods, by the task and the name that `loss` takes."""

from rbfit.likelihoods.categorical import Categorical
from rbfit.likelihoods.gaussian import Gaussian
from rbfit.likelihoods.huber import Huber
from rbfit.likelihoods.likelihood import Likelihood
from rbfit.likelihoods.tweedie import LogLinear
from rbfit.losses import hinge, huber, logistic, squared
from rbfit.losses.loss import Loss
from rbfit.losses.tweedie import DevianceLoss

LIKELIHOODS: dict[str, dict[str, Likelihood]] = {
    "regression": {
        "squared": Gaussian(squared.LOSS),
        "poisson": LogLinear(DevianceLoss.of(1.0)),
        "gamma": LogLinear(DevianceLoss.of(2.0)),
        "huber": Huber(huber.LOSS),
    },
    "classification": {
        "squared": Categorical(squared.LOSS),
        "logistic": Categorical(logistic.LOSS),
        "hinge": Categorical(hinge.LOSS),
        "perceptron": Categorical(Loss("perceptron", "perceptron")),
    },
}
