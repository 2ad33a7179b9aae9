"""The table of losses."""

from rbfit.losses import hinge, logistic, squared
from rbfit.losses.loss import Loss

LOSSES = {
    "squared": squared.LOSS,
    "logistic": logistic.LOSS,
    "hinge": hinge.LOSS,
    "perceptron": Loss("perceptron", ("classification",), "perceptron"),
}
