"""The metrics, as the page names and explains them."""

NAMES = {
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "poisson_deviance": "Poisson deviance",
    "gamma_deviance": "gamma deviance",
    "zero_one": "error rate",
    "log_loss": "log loss",
    "roc_auc": "AUC",
}
MEANINGS = {
    "rmse": "RMSE is the typical size of an error, in the target's units.",
    "mae": "The mean absolute error is less sensitive to outliers than RMSE is.",
    "poisson_deviance": "The deviance weighs an error by the count that was expected, so that "
    "being off by 2 matters more at 1 than at 50.",
    "gamma_deviance": "The deviance measures each error as a share of the prediction.",
    "zero_one": "",
    "log_loss": "Log loss judges the probabilities themselves.",
    "roc_auc": "AUC is the chance that a row of one class is ranked above a row of the other: 0.5 "
    "is guessing, and 1 is perfect.",
}
