"""The static package index: catalogue, pages, publishing and server."""
