"""A fitted model, solved again with other hyper-parameters or on other rows."""
