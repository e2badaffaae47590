"""A `qt` module with PythonQt's behaviour, on PySide6. Product code only ever sees these proxies."""

import enum
import inspect
import sys
import types
import weakref

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

from host import api

STAND_INS = {}  # by the name of Slicer's or CTK's class
_proxy_classes = {}
_proxies = weakref.WeakValueDictionary()
_ALL = 99


class EnumValue(int):
    """PythonQt's enums are ints. This one remembers its PySide6 type for the way back."""

    def __new__(cls, value, kind):
        self = super().__new__(cls, value)
        self.kind = kind
        return self

    def __or__(self, other):
        return EnumValue(int(self) | int(other), self.kind)

    def __and__(self, other):
        return EnumValue(int(self) & int(other), self.kind)


def _is_qt(cls):
    return any(base.__module__.startswith("PySide6") for base in cls.__mro__)


def wrap(value):
    """A PySide6 value as PythonQt would hand it over."""
    if isinstance(value, enum.Enum):
        return EnumValue(value.value, type(value))
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if not _is_qt(type(value)):
        return value
    proxy = _proxies.get(id(value))
    if proxy is None:
        proxy = object.__new__(proxy_class(type(value)))
        proxy._bind(value)
    return proxy


def unwrap(value):
    """The PySide6 value behind a proxy."""
    if isinstance(value, Proxy):
        return value._qt
    if isinstance(value, EnumValue):
        return value.kind(int(value))
    return [unwrap(item) for item in value] if isinstance(value, list | tuple) else value


def _as_slot(function):
    def slot(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*map(unwrap, arguments)))

    return slot


def _as_receiver(function, limit=_ALL):
    """PythonQt fills every positional parameter, defaulted ones too, and only prints exceptions."""
    try:
        kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    except ValueError:
        kinds = []
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        limit = min(limit, sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds))

    def receive(*arguments):
        try:
            function(*map(wrap, arguments[:limit]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    return receive


class BoundSignal:
    def __init__(self, sender, name, limit=_ALL):
        self._signal, self._name, self._limit = getattr(sender, name), name, limit
        self._connections = vars(sender).setdefault("_connections", [])

    def connect(self, function):
        receive = _as_receiver(function, self._limit)
        # PySide6 sends the optional `checked` only to a function that names one parameter.
        slot = (lambda checked: receive(checked)) if self._name in ("clicked", "triggered") else receive
        self._connections.append((self._name, function, self._signal.connect(slot)))
        return True

    def disconnect(self, function=None):
        found = [c for c in self._connections if c[0] == self._name and function in (None, c[1])]
        for connection in found:
            QtCore.QObject.disconnect(connection[2])
            self._connections.remove(connection)
        return bool(found)

    def __call__(self, *arguments):
        self._signal.emit(*map(unwrap, arguments))


class _ProxyType(type):
    def __getattr__(cls, name):
        """Enums and static methods."""
        if name.startswith("_"):
            raise AttributeError(name)
        if (cls._class, name) == (QtCore.QTimer, "singleShot"):
            return lambda delay_ms, function: QtCore.QTimer.singleShot(delay_ms, _as_receiver(function))
        value = getattr(cls._class, name)
        if isinstance(value, enum.EnumMeta):
            return types.SimpleNamespace(**{key: wrap(member) for key, member in value.__members__.items()})
        if isinstance(value, enum.Enum | int):
            return wrap(value)
        if cls._class is QtWidgets.QFileDialog and name.endswith("FileName"):
            return _as_slot(lambda *arguments: value(*arguments)[0])  # PythonQt leaves out the filter
        return _as_slot(value)


class Proxy(metaclass=_ProxyType):
    """Resolves a name in PythonQt's order: property, then signal or method, then enum."""

    def __init__(self, *arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        self._bind(self._class(*map(unwrap, arguments)))

    def _bind(self, qt_object):
        vars(self)["_qt"] = qt_object
        _proxies[id(qt_object)] = self

    def _property(self, name):
        if (self._class, name) == (QtCore.QTimer, "singleShot"):
            return None
        return self._properties.get(name, self._properties.get("objectName") if name == "name" else None)

    def className(self):
        return self._class.__name__

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        target = self._qt
        if (found := self._property(name)) is not None:
            return wrap(target.property(found.name))
        if name in ("connect", "disconnect") and isinstance(target, QtCore.QObject):
            return lambda signature, *function: self._by_signature(name, signature, *function)
        if name in self._methods:
            member = getattr(target, "exec" if name == "exec_" else name, None)
            if member is None:
                raise NotImplementedError(f"{self.className()}.{name} is in Slicer but not in the test host")
            if isinstance(member, QtCore.SignalInstance):
                # PythonQt picks the one-argument overload of QProcess.finished.
                return BoundSignal(target, name, 1 if name == "finished" else _ALL)
            if name == "children":
                return lambda: wrap(target.children())
            return wrap(member) if isinstance(member, enum.Enum | int) else _as_slot(member)
        if isinstance(target, QtCore.QObject) and name.encode() in map(bytes, target.dynamicPropertyNames()):
            return wrap(target.property(name))
        if isinstance(getattr(self._class, name, None), enum.Enum):
            return getattr(type(self), name)
        raise AttributeError(f"{self.className()} has no attribute named '{name}'")

    def _by_signature(self, action, signature, *function):
        signature = bytes(QtCore.QMetaObject.normalizedSignature(signature)).decode()
        if self._class.staticMetaObject.indexOfSignal(signature) < 0 and not api.has_signal(
            self._class, signature
        ):
            error = LookupError(f"{self.className()} has no signal {signature}")
            sys.excepthook(LookupError, error, None)
            return False
        name, arguments = signature[:-1].split("(")
        name = getattr(self._qt, "_OVERLOADS", {}).get(signature, name)
        count = len(arguments.split(",")) if arguments else 0
        return getattr(BoundSignal(self._qt, name, count), action)(*function)

    def __setattr__(self, name, value):
        if (found := self._property(name)) is not None:
            if not found.is_writable:
                raise AttributeError(f"Property '{name}' of {self.className()} is not writable")
            convert = {"QString": str, "bool": bool, "int": int}.get(found.kind, unwrap)
            self._qt.setProperty(found.name, convert(value))
        elif name in self._methods or type(self) is _proxy_classes[self._class]:
            raise AttributeError(f"'{name}' cannot be set on the C++ object {self.className()}")
        else:
            object.__setattr__(self, name, value)

    def __bool__(self):
        """PythonQt's wrappers are false when null, empty or invalid; even a layout without widgets is."""
        for test, expected in (("isNull", False), ("isEmpty", False), ("isValid", True)):
            if hasattr(self._qt, test):
                return getattr(self._qt, test)() == expected
        return True

    def __str__(self):
        return str(self._qt)


def _properties(cls):
    """Read from the class, since PySide6 invalidates a meta-object that an instance has handed out."""
    meta = getattr(cls, "staticMetaObject", None)
    found = map(meta.property, range(meta.propertyCount())) if meta else ()
    return {
        p.name(): types.SimpleNamespace(name=p.name(), kind=p.typeName(), is_writable=p.isWritable())
        for p in found
    }


def proxy_class(cls):
    """The class that product code sees for a PySide6 class or a stand-in."""
    if cls not in _proxy_classes:
        base = proxy_class(cls.__bases__[0]) if _is_qt(cls.__bases__[0]) else Proxy
        members = {"_class": cls, "_methods": api.methods(cls), "_properties": _properties(cls)}
        _proxy_classes[cls] = _ProxyType(cls.__name__, (base,), members)
    return _proxy_classes[cls]


def make_qt_module():
    def look_up(name):
        for library in (QtCore, QtGui, QtWidgets, QtUiTools):
            if name.startswith("Q") and api.has_qt_class(name) and hasattr(library, name):
                return proxy_class(getattr(library, name))
        raise AttributeError(f"module 'qt' has no attribute '{name}'")

    module = types.ModuleType("qt")
    module.__getattr__ = look_up
    return module
