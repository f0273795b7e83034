"""Compiling a unit in steps, so that each can be pruned or reused. ccache runs this on a miss."""
