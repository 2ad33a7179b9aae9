"""The table of losses."""

from rbfit.losses import hinge, huber, logistic, squared
from rbfit.losses.loss import Loss
from rbfit.losses.tweedie import DevianceLoss

LOSSES = {
    "squared": squared.LOSS,
    "poisson": DevianceLoss.of(1.0),
    "gamma": DevianceLoss.of(2.0),
    "huber": huber.LOSS,
    "logistic": logistic.LOSS,
    "hinge": hinge.LOSS,
    "perceptron": Loss("perceptron", ("classification",), "perceptron"),
}
