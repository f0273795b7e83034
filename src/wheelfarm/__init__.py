"""A build farm for PyTorch CUDA extensions. The command line is the only public interface."""

__version__ = "0.1.0"
