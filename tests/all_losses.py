from rbfit.likelihoods import LIKELIHOODS

LOSSES = {name: entry.loss for table in LIKELIHOODS.values() for name, entry in table.items()}
