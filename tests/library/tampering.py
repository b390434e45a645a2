"""Changing a bundle as someone would who knows its format, checksums included."""

import hashlib
import io
import json
import zipfile

import numpy as np

ODD_VALUES = [None, True, 0, -1, 2, 10**6, 2**63, 10**30, 0.5, -1e308, "", "x", [], {}, [[]], [0]]


def unpack(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(files.pop("manifest.json")), files


def pack(manifest, files, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in ({"manifest.json": json.dumps(manifest)} | files).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def changed(content, path, value):
    manifest, files = unpack(content)
    parent = manifest
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return pack(manifest, files)


def places(value):
    """Yield each parent and key, and of a list only the ends."""
    keys = value if isinstance(value, dict) else sorted({0, len(value) - 1}) if value else ()
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def tamper_with_value(part, random):
    parent, key = random.choice(list(places(part)))
    action = random.random()
    if action < 0.2:
        del parent[key]
    elif action < 0.3 and isinstance(parent, list):
        parent.append(parent[key])
    else:
        parent[key] = random.choice(ODD_VALUES)


def tamper_with_array(manifest, files, random):
    stored = random.choice([parent for parent, key in places(manifest) if key == "sha256"])
    array = np.frombuffer(files[stored["file"]], stored["dtype"]).reshape(stored["shape"]).copy()
    action = random.random()
    with np.errstate(all="ignore"):
        if action < 0.6 and array.size:
            odd = [-1, 0, 1, -2, array.size, array.max() + 1, 2**31 - 1, -(2**31), 1e300, np.nan]
            value = np.array(random.choice(odd), float).astype(array.dtype)
            array.flat[random.randrange(array.size)] = value
        elif action < 0.8:
            axis = random.randrange(array.ndim)
            size = random.choice([0, 1, max(array.shape[axis] - 1, 0), array.shape[axis] + 1])
            array = np.resize(array, [*array.shape[:axis], size, *array.shape[axis + 1 :]])
        elif action < 0.9:
            array = random.choice([array.T, array[::-1], array.ravel(), array[None]])
        else:
            array = array.astype(random.choice(["<f4", "<f8", "<i8", "<i4", "|u1"]))
    files[stored["file"]] = content = array.tobytes()
    stored.update(dtype=array.dtype.str, shape=array.shape)
    stored["sha256"] = hashlib.sha256(content).hexdigest()
