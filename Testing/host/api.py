"""The names that exist in Slicer 5.12, when the list of them lies beside the checkout."""

import json
from pathlib import Path

_FILE = Path(__file__).resolve().parents[3] / "shared" / "slicer" / "slicer-api.json"
API = json.loads(_FILE.read_text(encoding="utf-8")) if _FILE.exists() else None

# PythonQt gives these to every QObject, and the list leaves them out.
_OF_EVERY_OBJECT = {
    "children",
    "findChild",
    "findChildren",
    "inherits",
    "metaObject",
    "parent",
    "property",
    "setParent",
    "setProperty",
}


def _described(cls):
    """The list's entries for a class and everything that it derives from."""
    names = [base.__name__ for base in cls.__mro__]
    for name in names:
        names += [base for base in API["classes"].get(name, {}).get("bases", ()) if base not in names]
    if "QApplication" in names:
        names += ["QGuiApplication", "QCoreApplication"]
    return [API[part][name] for name in names for part in ("classes", "qt5_wrappers") if name in API[part]]


def methods(cls):
    """What Python code may call on an instance inside Slicer."""
    if API is None:
        return {name for name in dir(cls) if not name.startswith("_")} | {"exec_"}
    names = set(_OF_EVERY_OBJECT)
    for entry in _described(cls):
        for kind in ("methods", "fields", "slots", "invokables", "signals", "decorators"):
            names.update(signature.split("(")[0] for signature in entry.get(kind, ()))
    # The list lacks CTK's DICOM classes, so their stand-ins declare as slots what CTK's headers make invokable.
    is_unlisted = cls.__name__.startswith("ctkDICOM")
    qt_base = next((b for b in cls.__mro__ if is_unlisted or b.__module__.startswith("PySide6")), None)
    if meta := getattr(qt_base, "staticMetaObject", None):
        public = (m for m in map(meta.method, range(meta.methodCount())) if m.access() == m.Access.Public)
        names.update(bytes(method.name()).decode() for method in public)
    return names | {f"{name}_" for name in names & {"exec", "raise"}}


def properties(cls):
    """The Qt properties that Slicer's class of this name adds to Qt's own."""
    return {name for entry in _described(cls) for name in entry.get("properties", ())}


def has_signal(cls, signature):
    """Whether Slicer's class declares a signal, given without spaces or argument names."""
    if API is None:
        return hasattr(cls, signature.split("(")[0])
    for entry in _described(cls):
        for declared in entry.get("signals", ()):
            name, arguments = declared[:-1].split("(")
            if signature == f"{name}({','.join(a.split()[0] for a in arguments.split(', ') if a)})":
                return True
    return False


def has_qt_class(name):
    return API is None or name in API["qt5_wrappers"]


def python_names(module):
    """The public names of one of Slicer's Python modules, or None without the list."""
    return API and {name for part in API["python"][module].values() for name in part}
