"""The model file: a zip of JSON and .npy members. See docs/model-file.md."""

import json
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.model.consistency import require_consistent
from rbfit.model.fitted import Model
from rbfit.model.records import from_json, to_json, too_deep
from rbfit.model.upgrade import upgraded
from rbfit.tables.atomic import replacing

FORMAT_VERSION = 5
FIRST_STABLE_VERSION = 4  # later formats only add records, and fields with defaults
MANIFEST = "model.json"
SEAL = "checksums"
# Larger models are stored uncompressed, so a valid file unpacks to at most its own size plus this.
MAX_COMPRESSED_BYTES = 2**29
MAX_MANIFEST_BYTES = 2**26  # parsed JSON takes many times its size in memory
# What a record of the wrong type or shape may raise when it is used.
MALFORMATION = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def write(path: str | PathLike[str], model: Model, about: dict[str, Any]) -> None:
    arrays: list[Array] = []
    content = {"model": to_json(model, arrays), "about": to_json(about, arrays)}
    manifest = {"format": "rbfit", "version": FORMAT_VERSION, "arrays": len(arrays), **content}
    text = json.dumps(manifest)
    if len(text) > MAX_MANIFEST_BYTES:
        raise InputError(
            f"The model's text passes the limit of {MAX_MANIFEST_BYTES:,} bytes. Use pickle."
        )
    small = len(text) + sum(array.nbytes for array in arrays) < MAX_COMPRESSED_BYTES
    compression = zipfile.ZIP_DEFLATED if small else zipfile.ZIP_STORED
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive,
    ):
        with archive.open(MANIFEST, "w") as member:
            member.write(text.encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=not small) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.writestr(SEAL, _seal(archive))


def _seal(archive: zipfile.ZipFile) -> bytes:
    """List every member's CRC. Editing with a zip tool updates a member's CRC but not this list."""
    members = (member for member in archive.infolist() if member.filename != SEAL)
    return "".join(sorted(f"{m.filename} {m.CRC:08x}\n" for m in members)).encode()


def read(path: str | PathLike[str]) -> tuple[Model, dict[str, Any]]:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, Path(path))
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and the records each have their own
            raise InputError(
                f"{path} is not an rbfit model file, or it is damaged ({error})."
            ) from error


def _read_archive(archive: zipfile.ZipFile, path: Path) -> tuple[Model, dict[str, Any]]:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_COMPRESSED_BYTES + path.stat().st_size:
        raise InputError(
            f"{path} would unpack to {unpacked:,} bytes. A model file unpacks to at most "
            f"{MAX_COMPRESSED_BYTES:,} bytes more than its own size."
        )
    if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise InputError(
            f"The {MANIFEST} of {path} passes the limit of {MAX_MANIFEST_BYTES:,} bytes."
        )
    try:
        manifest = json.loads(archive.read(MANIFEST))
    except RecursionError:
        raise too_deep() from None
    if manifest["format"] != "rbfit":
        raise ValueError("another format")
    if manifest["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {manifest['version']}, and this rbfit reads up to "
            f"version {FORMAT_VERSION}. Upgrade rbfit."
        )
    # After the version, since a newer format may be sealed in another way.
    if archive.read(SEAL) != _seal(archive):
        raise ValueError("it was changed after it was saved")
    arrays = []
    for number in range(manifest["arrays"]):
        with archive.open(f"{number}.npy") as member:
            arrays.append(np.lib.format.read_array(member, allow_pickle=False))
            if member.read(1):  # reaching the end is also what checks the CRC
                raise ValueError("an array is longer than its header says")
    if manifest["version"] < FIRST_STABLE_VERSION:
        model, about = upgraded(manifest, arrays)
    else:
        model, about = (from_json(manifest[part], arrays) for part in ("model", "about"))
    require_consistent(model)
    return model, about
