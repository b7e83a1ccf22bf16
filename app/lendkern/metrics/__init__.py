"""Measures of a model: discrimination, calibration, stability and fairness."""
