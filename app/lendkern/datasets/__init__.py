"""Conversion of tables into loan books to train on, and into applicants to score."""
