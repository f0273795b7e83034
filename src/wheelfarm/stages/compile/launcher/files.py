"""Compilers' files as text. Latin-1 keeps every byte, whatever the real encoding is."""


def read(path: str) -> str:
    with open(path, encoding="latin-1", newline="") as stream:
        return stream.read()


def write(path: str, text: str) -> None:
    with open(path, "w", encoding="latin-1", newline="") as stream:
        stream.write(text)
