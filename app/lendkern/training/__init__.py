"""Fitting a model to a loan book."""
