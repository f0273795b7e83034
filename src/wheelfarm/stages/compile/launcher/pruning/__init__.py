"""Removing from preprocessed C++ what a project cannot reach in its toolchain's headers."""
