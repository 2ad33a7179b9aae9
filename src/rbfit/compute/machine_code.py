"""From LLVM's instructions to a function for this processor, which is kept on disk."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import llvmlite
from platformdirs import user_cache_dir

ENTRY = "routine"  # the name of the function in its module

_engines: dict[str, Any] = {}  # which own the code
_compiling = Lock()


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str
    vector_bytes: int
    registers: int


@cache
def processor() -> Processor:
    """This machine's, unless Numba's variables name another."""
    from llvmlite import binding  # which is slow to load

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple = binding.get_process_triple()
    name = (asked := os.environ.get("NUMBA_CPU_NAME")) or binding.get_host_cpu_name()
    # LLVM also calls a processor generic if it is too new, and still knows its features.
    own = "" if asked == "generic" else binding.get_host_cpu_features().flatten()
    features = os.environ.get("NUMBA_CPU_FEATURES", own)
    size = 64 if "+avx512f" in features else 32 if "+avx2" in features else 16
    return Processor(triple, name, features, size, 16 if size < 64 and "x86" in triple else 32)


def function(name: str, write: Callable[[], Any]) -> int:
    """The address of the function in the module that `write` makes. The name must tell it from
    all others that this version of the sources can write."""
    from llvmlite import binding

    with _compiling:
        if name not in _engines:
            own = processor()
            target = binding.Target.from_triple(own.triple)
            machine = target.create_target_machine(own.name, own.features, jit=True)
            code = _kept(f"{name}{own}", lambda: _compiled(write(), machine))
            engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _engines[name] = engine, code
        return int(_engines[name][0].get_function_address(ENTRY))


def _compiled(module: Any, machine: Any) -> bytes:
    from llvmlite import binding

    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(parsed, passes)
    return bytes(machine.emit_object(parsed))


@cache
def _version() -> bytes:
    """Of all that a routine is written from."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    sources += sorted(Path(__file__).parents[1].glob("kernels/*.py"))
    return sha256(b"".join(map(Path.read_bytes, sources)) + llvmlite.__version__.encode()).digest()


def _kept(name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, from the cache where one can be written. zlib's checksum refuses a file
    that is damaged or half written."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir(), "rbfit")
    path = folder / sha256(_version() + name.encode()).hexdigest()[:32]
    with suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes())
    code = make()
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        path.write_bytes(zlib.compress(code))
    return code
