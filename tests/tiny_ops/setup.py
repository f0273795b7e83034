"""A real CUDA extension that compiles in seconds, because it avoids torch's large headers."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

# Two habits of real scripts: a path with "arch" in it, and the author's own GPU.
NVCC = ["-I/home/research/glm", "-gencode", "arch=compute_75,code=sm_75", "-std=c++14"]

setup(
    name="Tiny_Ops",
    version="0.3",
    packages=["tiny_ops"],
    install_requires=["torch>=1.0"],
    ext_modules=[
        CUDAExtension(
            "tiny_ops._C", ["kernel.cu", "module.cpp"], extra_compile_args={"nvcc": NVCC, "cxx": []}
        ),
        CppExtension("tiny_top", ["top.cpp"]),
    ],
    cmdclass={"build_ext": BuildExtension},
)
