"""Approval rates by group."""

import typer

commands = typer.Typer()
