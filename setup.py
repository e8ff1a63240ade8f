"""Builds the compiled core. Everything else is declared in pyproject.toml."""

import os
import shutil
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# No -march: the kernels pick their instructions at run time.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno"]
NO_COMPILER = """
lzero-ma needs a C++17 compiler (GCC 9+ or Clang 12+) to build its search core, and found none{}.
  Debian, Ubuntu:  sudo apt-get install g++ python3-dev
  Fedora:          sudo dnf install gcc-c++ python3-devel
  macOS:           xcode-select --install
  Windows:         use WSL
Then run the same command again. CC and CXX choose another compiler.
"""


class BuildCore(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type != "unix":
            raise SystemExit(NO_COMPILER.format(""))
        for command in (self.compiler.compiler_so, self.compiler.compiler_cxx):
            if shutil.which(command[0]) is None:
                raise SystemExit(NO_COMPILER.format(f" named {command[0]!r}"))
        super().build_extensions()


core = Extension(
    "lzero_ma.ctree._core",
    sources=["ctree/_core.pyx", *sorted(glob("ctree/src/**/*.cpp", recursive=True))],
    depends=sorted(glob("ctree/src/**/*.hpp", recursive=True)),
    include_dirs=["ctree/src"],
    language="c++",
    extra_compile_args=[*FLAGS, *os.environ.get("LZERO_MA_CXXFLAGS", "").split()],
    extra_link_args=["-pthread"],
)

setup(ext_modules=cythonize([core], build_dir="build"), cmdclass={"build_ext": BuildCore})
