"""From a table to a model: folds, fitting, calibration and cuts."""
