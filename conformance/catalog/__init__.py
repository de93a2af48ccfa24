"""Tests of the catalog: importing it, serving it, and the first minute with the program."""
