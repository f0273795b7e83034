"""Recipes: their model, validation and lookup."""
